# The SLURM job of one relaxation. Cheap steps replace its size with jobs.step_resources: one core.
_fw_name: CommonAdapter
_fw_q_type: SLURM
rocket_launch: rlaunch -l /path/to/campaign/my_launchpad.yaml -w /path/to/campaign/my_fworker.yaml singleshot
nodes: 1
ntasks_per_node: 32
walltime: '24:00:00'   # a relaxation that needs longer continues in another job
queue: null            # the partition
account: null
pre_rocket: null       # such as: module load vasp; source ~/venv/bin/activate
post_rocket: null
