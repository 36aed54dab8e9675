name: pseudo_label
description: >-
  Rounds of self-training with no true label. Published: 1.07× (Burgers) and 1.02× (Darcy) the error
  of training on data plus physics (arXiv 2311.13885, from its abstract). Ours repairs each
  pseudo-label with δ, and keeps it by its estimate. In the data engine, the solver labels only
  the inputs with the highest estimate.

datasets:
  rock: {problem: darcy, grid: &rock {x: 33, y: 33}, samples: &samples {train: 1000, val: 32}}
  wave: {problem: burgers, grid: &wave {t: 17, x: 64}, samples: *samples}
  # The solver makes these labels in less time than `ours` spends on δ.
  rock_plenty: {problem: darcy, grid: *rock, samples: {train: 8000, val: 32}}
  wave_plenty: {problem: burgers, grid: *wave, samples: {train: 8000, val: 32}}

experiments:
  rock_labels: &rock_run
    dataset: rock
    method: supervised
    model: {width: 32, modes: 12}
    steps: 1500
    seeds: [0, 1, 2]
  rock_ours: {<<: *rock_run, method: pseudo_label, pseudo_labels: &ours {pool: 4000, accept: 0.05}}
  rock_physics: {<<: *rock_run, method: pino, labels: 0}
  rock_same_work: {<<: *rock_run, dataset: rock_plenty}

  wave_labels: &wave_run {<<: *rock_run, dataset: wave, model: {width: 16, modes: {t: 8, x: 32}}, steps: 1000, batch: 8}
  wave_ours: {<<: *wave_run, method: pseudo_label, pseudo_labels: {pool: 1000, accept: 0.05}}
  wave_physics: {<<: *wave_run, method: pino, labels: 0}
  wave_same_work: {<<: *wave_run, dataset: wave_plenty}

  # The published method uses the plain residual, and so do its two controls.
  published: &plain
    method: pseudo_label
    pseudo_labels: {correct: false}
    physics: {residual: plain}
    model: {width: 16}
    steps: 600
    batch: 8
    seeds: [0, 1, 2]
    sweep: {dataset: [rock, wave]}
  plain_physics: {<<: *plain, method: pino, labels: 0, pseudo_labels: }
  plain_with_data: {<<: *plain, method: pino, pseudo_labels: , physics: {residual: plain, inputs: labelled}}

  engine:
    <<: *plain
    physics:
    pseudo_labels: {solve: 16, pool: 500}
    sweep: {dataset: [rock, wave], pseudo_labels.choose: [worst, random]}

predictions:
  beats_labels:
    says: At equal steps, ours has at most 0.8× the error of training on 1000 labels.
    ratios:
      - {of: {experiment: rock_ours}, over: {experiment: rock_labels}, at_most: 0.8}
      - {of: {experiment: wave_ours}, over: {experiment: wave_labels}, at_most: 0.8}
  beats_physics:
    says: Ours has at least 5% less error than physics alone.
    ratios:
      - {of: {experiment: rock_ours}, over: {experiment: rock_physics}, at_most: 0.95}
      - {of: {experiment: wave_ours}, over: {experiment: wave_physics}, at_most: 0.95}
  engine:
    says: Labelling the worst inputs gives at least 5% less error than labelling any.
    ratios:
      - of: {experiment: engine, dataset: rock, pseudo_labels.choose: worst}
        over: {experiment: engine, dataset: rock, pseudo_labels.choose: random}
        at_most: 0.95
      - of: {experiment: engine, dataset: wave, pseudo_labels.choose: worst}
        over: {experiment: engine, dataset: wave, pseudo_labels.choose: random}
        at_most: 0.95
