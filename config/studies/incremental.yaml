name: incremental
description: >-
  Modes grow as the weights' spectrum asks for them, and the grid with them. Published: 10% lower
  error, 20% fewer modes and 30% less time than a fixed model (arXiv 2211.15188, from its abstract).

datasets:
  rock: {problem: darcy, grid: {x: 129, y: 129}, samples: {train: 1000, val: 16, test: 100}}

analyses:
  cost_of_modes: {kind: mode_cost, dataset: rock, modes: [16, 32, 48, 64]}

experiments:
  fixed: &run
    dataset: rock
    method: supervised
    model: {width: 16, modes: 32}
    steps: 1200
    batch: 4
    seeds: [0, 1, 2]
  grown: {<<: *run, method: curriculum}

predictions:
  half_the_time:
    says: Growing reaches the fixed model's final error in half its time.
    ratios:
      - {of: &grown {experiment: grown}, over: &fixed {experiment: fixed}, at_most: 1}
      - {of: *grown, over: *fixed, figure: train_seconds, at_most: 0.5}
