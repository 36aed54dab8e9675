# Jobs run in Snakemake's own Python environment. Their shell lines need only `env` and `tee`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - coreutils
