name: deeponet
description: >-
  A physics-informed DeepONet on Burgers with no labels, over the weight of the initial condition
  (Wang et al., arXiv 2103.10974: 1.38% at weight 20, with 7×100 networks and 200,000 Adam steps).
  Here the networks are 4×64 and take 1000 SOAP steps, and an FNO gets about the same time.

datasets:
  wave: {problem: burgers, grid: {t: 101, x: 128}, samples: {train: 32, val: 16, test: 32}}

experiments:
  weighted: &run
    dataset: wave
    method: pino
    labels: 0
    model: {kind: deeponet, width: 64, layers: 4}
    physics: {residual: autodiff, points: 256, wall_weight: 1}
    lr: 5e-3
    steps: 1000
    batch: 64
    seeds: [0, 1, 2]
    sweep: {physics.wall_weight: [1, 5, 10, 20, 50, 100]}
  balanced: {<<: *run, sweep: {physics.balance: [softadapt, relobralo]}}
  fno:
    dataset: wave
    method: pino
    labels: 0
    model: {width: 16, modes: {t: 8, x: 32}}
    physics: {grid: {t: 51, x: 64}}
    steps: 450
    batch: 4
    seeds: [0, 1, 2]

predictions:
  fno_wins:
    says: In the same time, the FNO has at most half the error of the best DeepONet.
    ratios:
      - {of: &fno {experiment: fno}, over: &deep {experiment: [weighted, balanced]}, at_most: 0.5}
      - {of: *fno, over: *deep, figure: train_seconds, at_most: 1.1}
