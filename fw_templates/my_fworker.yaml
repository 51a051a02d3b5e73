# The facts of this machine. A worker file that you already use with atomate works too.
name: cluster
category: [buss_relax, buss_step]   # leave out buss_step if my_fworker_steps.yaml runs the cheap steps
query: '{}'
env:                                # FireWorks copies env to FW.json and the database: no passwords here
  vasp_cmd: srun vasp_std
  # db_file: /path/to/campaign/db.json   # atomate's; task documents then go to its `tasks` collection
