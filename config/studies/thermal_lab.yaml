name: thermal_lab
description: >-
  Does a plain residual term help a thermal surrogate with soft walls? The loss is relative L2,
  plus a weight times the relative residual, plus the error on the edge. A preconditioned arm
  runs beside it. On this problem the ideal preconditioner is the solver itself, so that arm
  shows the best that preconditioning can do, and saves no solver work.

datasets:
  die_64: {problem: thermal, grid: {x: 64, y: 64}}
  die_128: {problem: thermal, grid: {x: 128, y: 128}}

experiments:
  plain: &run
    method: pino
    model: {width: 12, layers: 3, channel_mlp: false, walls: soft}
    physics: {residual: plain, inputs: labelled, wall_weight: 1}
    slope_weight: 0
    optimizer: adam
    precision: float32
    lr: 5e-3
    steps: 800
    batch: 4
    seeds: [0, 1, 2]
    sweep: {dataset: [die_128, die_64], labels: [1000, 50], physics.weight: [0, 0.1, 1, 10]}
  preconditioned:
    <<: *run
    physics: {residual: preconditioned, inputs: dataset}
    labels: 50
    sweep: {dataset: [die_128, die_64]}
  probe:
    <<: *run
    physics: {residual: plain, inputs: labelled, weight: 10}
    steps: 120
    sweep: {dataset: [die_128, die_64], lr: [4e-4, 1.6e-3, 6.4e-3, 2.56e-2, 0.1024, 0.4096]}

predictions:
  P1:
    says: The residual term brings a gain with 5% of the labels, and none with all of them.
    # A gain is an error at least 5% lower, at the weight that does best on validation.
    ratios:
      - of: {experiment: plain, dataset: die_64, labels: 50, physics.weight: &some [0.1, 1, 10]}
        over: {experiment: plain, dataset: die_64, labels: 50, physics.weight: 0}
        at_most: 0.95
      - of: {experiment: plain, dataset: die_128, labels: 50, physics.weight: *some}
        over: {experiment: plain, dataset: die_128, labels: 50, physics.weight: 0}
        at_most: 0.95
      - of: {experiment: plain, dataset: die_64, labels: 1000, physics.weight: *some}
        over: {experiment: plain, dataset: die_64, labels: 1000, physics.weight: 0}
        at_least: 0.95
      - of: {experiment: plain, dataset: die_128, labels: 1000, physics.weight: *some}
        over: {experiment: plain, dataset: die_128, labels: 1000, physics.weight: 0}
        at_least: 0.95
  P2:
    says: >-
      At a weight of 10, training is unstable unless the rate drops, and by about 16× more
      at 128² than at 64².
    ratios:
      - of: {experiment: probe, dataset: die_64}
        over: {experiment: probe, dataset: die_128}
        figure: stable_lr
        at_least: 8
        at_most: 32
