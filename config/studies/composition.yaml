name: composition
description: >-
  A model learns heat, then stretching too, each from cheap linear solves with no coupling, and
  then the coupled plate from a few labels. Its controls spend the same steps on coupled labels.

datasets:
  plate: {problem: thermoelastic, samples: {train: 400, val: 40, test: 100}}
  apart: &apart
    problem: thermoelastic
    parameters: {coupling: 0}
    samples: {train: 1000, val: 0, test: 0}
    seed: 1
  apart_judged: {<<: *apart, samples: {train: 1000, val: 16, test: 16}}

experiments:
  scratch: &run
    dataset: plate
    method: supervised
    model: {width: 16, modes: 12}
    steps: 1500
    batch: 8
    seeds: [0, 1, 2]
    sweep: {labels: [50, 200]}
  composed:
    <<: *run
    method: curriculum
    sweep:
    stages:
      - {share: 1, dataset: apart, outputs: [temperature]}
      - {share: 5, dataset: apart}
      - {share: 4, labels: 50}
  composed_late:
    <<: *run
    method: curriculum
    sweep:
    stages: &late
      - {share: 1, dataset: apart, outputs: [temperature]}
      - {share: 15, dataset: apart}
      - {share: 4, labels: 50}
  # Two more remedies, on one seed. First, the residual on new inputs, for both sides.
  scratch_physics: {<<: *run, method: pino, sweep: , labels: 200, seeds: [0]}
  composed_physics: {<<: *run, method: curriculum, sweep: , stages: *late, physics: {}, seeds: [0]}
  # Then a finished model of the two apart, which a second, gentler run adapts.
  apart: {<<: *run, dataset: apart_judged, sweep: , steps: 1200, seeds: [0]}
  adapted: {<<: *run, sweep: , init_from: apart, labels: 50, steps: 300, lr: 3e-3, seeds: [0]}

predictions:
  quarter_of_the_labels:
    says: With 50 coupled labels, the composed model matches one trained from scratch on 200.
    ratios:
      - {of: {experiment: [composed, composed_late]}, over: {experiment: scratch, labels: 200}, at_most: 1}
