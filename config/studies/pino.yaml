# The recipes of Li et al. (arXiv 2111.03794), on data made anew: the same recipe, not the same files.
name: pino
description: >-
  Darcy is tested against solves on 421², and Burgers on 101×128. The published errors are 1.50%
  for Darcy with no labels, 1.58% with labels on 11², and 0.38% for Burgers with no labels.

datasets:
  rock:
    problem: darcy
    grid: {x: 61, y: 61}
    solve_grid: &fine {x: 421, y: 421}
  rock_11:
    problem: darcy
    grid: {x: 11, y: 11}
    solve_grid: *fine
    test_grids: [{x: 61, y: 61}, {x: 211, y: 211}]
  wave:
    problem: burgers
    # Frames carry over to a finer grid at no cost in error. Points in x do not.
    grid: {t: 26, x: 128}
    solve_grid: &published {t: 101, x: 128}
    test_grids: [*published]

experiments:
  darcy_supervised: &darcy
    dataset: rock
    method: supervised
    model: {width: 32, modes: 24}
    steps: 4000
    batch: 8
    seeds: [0, 1, 2]
  darcy_no_labels: {<<: *darcy, method: pino, labels: 0}
  coarse_supervised: {<<: *darcy, dataset: rock_11}
  coarse_with_residual: {<<: *darcy, dataset: rock_11, method: pino, physics: {grid: {x: 71, y: 71}}}

  burgers_supervised: &burgers
    dataset: wave
    method: supervised
    model: {width: 16, modes: {t: 12, x: 40}}
    steps: 5000
    batch: 4
    seeds: [0, 1, 2]
  burgers_no_labels: {<<: *burgers, method: pino, labels: 0}
