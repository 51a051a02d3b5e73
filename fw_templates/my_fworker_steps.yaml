# Runs fits, selections and checks outside the queue, on a login node or a workstation:
#   rlaunch -l my_launchpad.yaml -w my_fworker_steps.yaml rapidfire --nlaunches infinite --sleep 30
name: steps
category: buss_step
query: '{}'
