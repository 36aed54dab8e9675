# After PDEBench's Appendix H: a model is no better than its labels, however well it fits them.
name: label_error
description: >-
  One model learns from a coarse solver and one from a fine solver, on the same inputs and the
  same stored grid. Each is scored on its own labels and on a converged reference.

datasets:
  coarse:
    problem: diffusion_reaction
    grid: &stored {t: 6, x: 17, y: 17}
    samples: &samples {train: 500, val: 20, test: 20}
    # The gate refuses these labels. They are what this study is about, so it lets them through.
    gates: {waive: [label_error]}
  fine:
    problem: diffusion_reaction
    grid: *stored
    solve_grid: {x: 65, y: 65}
    samples: *samples
  reference:
    problem: diffusion_reaction
    grid: *stored
    solve_grid: {x: 193, y: 193}
    samples: {train: 0, val: 0, test: 20}

experiments:
  from_coarse: &run
    dataset: coarse
    test_on: [reference]
    method: supervised
    model: {width: 24, modes: {t: 4, x: 16, y: 16}}
    slope_weight: 0
    steps: 1200
    batch: 8
    seeds: [0, 1, 2]
  from_fine: {<<: *run, dataset: fine}
