# From the repository root: snakemake --cores 1 report --configfile examples/study.yaml
name: examples
description: Three equations that are not built in, each run sized for seconds on one core.

datasets:
  fin:
    problem: "examples/fin.py:Fin"
    samples: {train: 64, val: 8, test: 8}
  damped_wave:
    problem: "examples/damped_wave.py:DampedWave"
    samples: {train: 16, val: 4, test: 8}
  cube:
    problem: "examples/cube.py:Cube"
    samples: {train: 8, val: 4, test: 8}

experiments:
  fin_supervised: &fin
    dataset: fin
    method: supervised
    model: {width: 12, layers: 2, modes: 8}
    steps: 250
    batch: 8
  fin_pino: {<<: *fin, method: pino, labels: 0}
  fin_curriculum: {<<: *fin, method: curriculum}
  fin_pseudo_label: {<<: *fin, method: pseudo_label}
  damped_wave_pino:
    dataset: damped_wave
    method: pino
    labels: 0
    model: {width: 12, layers: 2, modes: 8}
    steps: 200
    batch: 4
  cube_pino:
    dataset: cube
    method: pino
    labels: 0
    model: {width: 8, layers: 2, modes: 6}
    steps: 250
    batch: 4
