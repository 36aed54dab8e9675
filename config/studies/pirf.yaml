name: pirf
description: >-
  A diffusion model draws permeability and pressure together, and is then tuned on the residual of
  its samples (after arXiv 2509.20570). Ours keeps the denoising loss beside the reward, and does
  not let the reward move the permeability. The control only denoises, for about as long.

datasets:
  rock: {problem: darcy, grid: {x: 33, y: 33}, samples: {train: 2000, val: 64, test: 64}}

experiments:
  base:
    dataset: rock
    method: supervised
    model: {kind: diffusion, width: 16}
    lr: 5e-3
    steps: 1500
    batch: 8
    seeds: &seeds [0, 1, 2]
  control: {dataset: rock, method: supervised, init_from: base, lr: 3e-3, steps: 1000, batch: 8, seeds: *seeds}
  ours: &tuned {dataset: rock, method: pirf, init_from: base, lr: 3e-3, steps: 120, batch: 4, seeds: *seeds}
  published:
    <<: *tuned
    labels: 0
    reward: {move_inputs: true}
    sweep: {reward.layers: [all, top], reward.penalty: [0, 0.1]}

  # Two more remedies, on one seed.
  corrected: {<<: *tuned, reward: {residual: preconditioned}, seeds: [0]}
  deeper: {<<: *tuned, reward: {through: 8}, seeds: [0]}

predictions:
  tenfold:
    says: The reward lowers the samples' residual tenfold.
    ratios:
      - {of: {experiment: ours}, over: {experiment: base}, figure: sample_residual, at_most: 0.1}
