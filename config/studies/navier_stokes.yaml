name: navier_stokes
description: >-
  One-step models of Kolmogorov flow at Re 40, rolled out for 128 steps. Those with no labels learn
  from the residual on their own rollouts, in about the time that the others take to solve their
  labels and train.

datasets:
  flow:
    problem: navier_stokes
    parameters: {duration: 16}
    grid: {t: 129, x: 32, y: 32}
    solve_grid: {x: 64, y: 64}
    samples: {train: 48, val: 8, test: 16}

experiments:
  labels: &run
    dataset: flow
    method: supervised
    model: {one_step: true, width: 16, modes: 24, gradient_head: false}
    steps: 1500
    batch: 4
    seeds: [0, 1, 2]
  not_unrolled: {<<: *run, unroll: 1, batch: 8}
  # With one iteration, δ is the residual summed over the step, and calls no solver.
  no_labels: {<<: *run, method: pino, labels: 0, physics: {inputs: dataset, iterations: 1}}
  plain_residual: {<<: *run, method: pino, labels: 0, physics: {inputs: dataset, residual: plain}}
