name: conditioning
description: >-
  The plain residual loss grows 16× worse conditioned with each doubling of the grid, and the
  target u − δ does not. Label-free Darcy is trained both ways, beside supervised training.

datasets:
  die: {problem: thermal, samples: {train: 0, val: 0, test: 16}}
  rock_33: {problem: darcy, grid: {x: 33, y: 33}}
  rock_65: {problem: darcy, grid: {x: 65, y: 65}}
  rock_129: {problem: darcy, grid: {x: 129, y: 129}}
  rock_contrast:
    problem: darcy
    parameters: {low: 1, high: 1000}
    grid: {x: 129, y: 129}
    # Solved on 129², these labels are about 3% off and fail the gate. A run with no labels can
    # only learn that grid's solution, so the finer labels favour the supervised control.
    solve_grid: {x: 257, y: 257}

analyses:
  thermal_conditioning: {kind: conditioning, dataset: die, interior: [16, 32, 64, 128, 256]}
  darcy_conditioning: {kind: conditioning, dataset: rock_33, interior: [16, 32, 64, 128, 256]}
  smooth_error: {kind: smooth_error, dataset: die}

experiments:
  supervised: &run
    method: supervised
    model: {width: 16}
    steps: 1000
    batch: 4
    seeds: [0, 1, 2]
    sweep: {dataset: [rock_contrast, rock_129, rock_65, rock_33]}
  preconditioned: {<<: *run, method: pino, labels: 0}
  plain:
    <<: *run
    method: pino
    labels: 0
    physics: {residual: plain}
    sweep: {dataset: [rock_129, rock_65, rock_33]}

predictions:
  label_free:
    says: With no labels, the preconditioned loss comes within 1.1× of supervised training.
    ratios:
      - of: {experiment: preconditioned, dataset: rock_33}
        over: {experiment: supervised, dataset: rock_33}
        at_most: 1.1
      - of: {experiment: preconditioned, dataset: rock_65}
        over: {experiment: supervised, dataset: rock_65}
        at_most: 1.1
      - of: {experiment: preconditioned, dataset: rock_129}
        over: {experiment: supervised, dataset: rock_129}
        at_most: 1.1
      - of: {experiment: preconditioned, dataset: rock_contrast}
        over: {experiment: supervised, dataset: rock_contrast}
        at_most: 1.1
