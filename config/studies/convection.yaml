name: convection
description: >-
  A PINN fails on fast convection, and a curriculum over the speed cures it (Krishnapriyan et al.,
  arXiv 2109.01050: 89.7% and 2.02% at β = 30). Then the stages advance by themselves, with a
  second-order optimiser. A control has the same steps and no stages.

datasets:
  beta_30: {problem: convection, parameters: {beta: 30}}
  beta_50: {problem: convection, parameters: {beta: 50}}
  thin:
    problem: burgers
    parameters: {viscosity: 0.002}
    grid: {t: 26, x: 128}
    solve_grid: {x: 1024}
    samples: {train: 32, val: 32, test: 32}

experiments:
  published_plain: &published
    dataset: beta_30
    method: pino
    model: {kind: pinn, width: 50, layers: 4, raw_coordinates: true}
    physics: {points: 1000, resample: false, wall_weight: 1}
    optimizer: lbfgs
    precision: float32
    steps: 20
    seeds: [0, 1, 2]
  published_curriculum:
    <<: *published
    method: curriculum
    ramp: {parameter: beta, start: 2, stages: 14, share: 0.7}

  direct_50: &ours
    dataset: beta_50
    method: pino
    model: {kind: pinn, width: 24, layers: 4}
    physics: {wall_weight: 30}
    steps: 2600
    seeds: [0, 1, 2]
  automatic_50: &automatic
    <<: *ours
    method: curriculum
    ramp: {parameter: beta, start: 5, stages: 9, until: 1e-3}
  automatic_30: {<<: *automatic, dataset: beta_30, steps: 600}

  operator_direct: &operator
    dataset: thin
    method: pino
    labels: 0
    model: {width: 16, modes: {t: 8, x: 48}}
    steps: 600
    batch: 4
    seeds: [0, 1, 2]
  operator_automatic:
    <<: *operator
    method: curriculum
    ramp: {parameter: viscosity, start: 0.02, stages: 5, geometric: true, until: 0.25}

predictions:
  operator:
    says: On Burgers, the automatic curriculum lowers an operator's error by at least 5%.
    ratios:
      - {of: {experiment: operator_automatic}, over: {experiment: operator_direct}, at_most: 0.95}
