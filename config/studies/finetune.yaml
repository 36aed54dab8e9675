name: finetune
description: >-
  One model learns a heated die and a thermoelastic plate, and then adapts to Darcy flow, which it
  has not seen: from labels, from physics or from both (after arXiv 2603.15431). The controls start
  from scratch. Each is also tested on rock of a higher contrast.

datasets:
  die: {problem: thermal, grid: &grid {x: 33, y: 33}, samples: {train: 1000, val: 32, test: 16}}
  plate: {problem: thermoelastic, grid: *grid, samples: {train: 400, val: 0, test: 0}}
  rock: {problem: darcy, grid: *grid, samples: {train: 64, val: 32, test: 64}}
  harder:
    problem: darcy
    parameters: {low: 2.5, high: 15}
    grid: *grid
    samples: {train: 0, val: 0, test: 64}

experiments:
  pretrained:
    dataset: die
    mix: [plate]
    method: supervised
    model: &model {width: 16, modes: 12}
    steps: 1500
    batch: 8
    seeds: [0, 1, 2]
  data: &adapted
    dataset: rock
    test_on: [harder]
    method: supervised
    model: *model
    steps: 250
    batch: 8
    seeds: [0, 1, 2]
    sweep: {init_from: [null, pretrained], labels: [1, 4, 16, 64]}
  both: {<<: *adapted, method: pino}
  physics: {<<: *adapted, method: pino, labels: 0, sweep: {init_from: [null, pretrained]}}

predictions:
  four_labels:
    says: With physics, 4 labels match fine-tuning on 64 labels alone.
    ratios:
      - of: {experiment: both, init_from: pretrained, labels: 4}
        over: {experiment: data, init_from: pretrained, labels: 64}
        at_most: 1
  pretraining:
    says: On 64 labels, pretraining lowers the error by at least 5%.
    ratios:
      - of: {experiment: data, init_from: pretrained, labels: 64}
        over: {experiment: data, init_from: null, labels: 64}
        at_most: 0.95
