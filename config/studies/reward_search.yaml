name: reward_search
description: >-
  A one-step model keeps dropout on, draws candidates at each step and keeps the best (after arXiv
  2509.02846). It is tested on developed flows like those it learnt, and on raw random ones.

datasets:
  flow:
    problem: navier_stokes
    parameters: {duration: 16}
    grid: {t: 129, x: 32, y: 32}
    solve_grid: {x: 64, y: 64}
    samples: {train: 48, val: 8, test: 16}
  raw:
    problem: navier_stokes
    parameters: {duration: 2, burn_in: 0}
    grid: {t: 17, x: 32, y: 32}
    solve_grid: {x: 96, y: 96}
    samples: {train: 0, val: 0, test: 8}

experiments:
  deterministic: &run
    dataset: flow
    test_on: [raw]
    method: supervised
    model: &model {one_step: true, width: 16, modes: 24, gradient_head: false}
    unroll: 1
    steps: 1500
    batch: 8
    seeds: [0, 1, 2]
    search: {picks: []}
  bernoulli:
    <<: *run
    model: {<<: *model, dropout: 0.02, dropout_kind: bernoulli}
    critic_steps: 300
    search: {picks: [mean, conservation, learned, estimate, blend, oracle], candidates: [16]}
  gaussian:
    <<: *run
    model: {<<: *model, dropout: 0.0005}
    critic_steps: 300
    search: {picks: [mean, conservation, learned, estimate, blend, oracle]}
  # Training with noise costs accuracy, so this takes the deterministic weights as they are.
  noise_afterwards:
    <<: *run
    init_from: deterministic
    model: {<<: *model, dropout: 0.0005}
    steps: 1
    lr: 1e-9
    search: {picks: [blend], candidates: [64, 128]}
