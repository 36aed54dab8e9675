# snakemake --profile workflow/profiles/slurm report
executor: slurm
jobs: 100
default-resources:
  # Your cluster's names go here, and nowhere else.
  # slurm_account: my-project
  # slurm_partition: cpu
  tmpdir: system_tmpdir
# Runs with `device: cuda` ask for one GPU. If those are in a partition of their own:
# set-resources:
#   fit:
#     slurm_partition: gpu

# Each retry doubles a job's memory and time, and training goes on from its checkpoint.
retries: 2
latency-wait: 60
# Unlike sacct, this works on a cluster with no accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

# As in the default profile, for when this one is given as --workflow-profile.
rerun-triggers: mtime
rerun-incomplete: true
scheduler: greedy
