# Each output's path holds its key, so Snakemake's own records need not decide what is stale.
rerun-triggers: mtime
# Outputs are written aside and renamed, and training resumes, so a broken run can just go on.
rerun-incomplete: true
scheduler: greedy
# The reasons would list every keyed path.
quiet: [reason, host]
