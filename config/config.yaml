# The default study: three problems and all four methods, sized for a few minutes on two cores.
# Every setting is listed in docs/config.md.
name: default
description: Three problems, each learnt with all the labels and with none.

datasets:
  die:
    problem: thermal
    grid: {x: 33, y: 33}
    test_grids: [{x: 65, y: 65}]
  rock:
    problem: darcy
    grid: {x: 33, y: 33}
    test_grids: [{x: 65, y: 65}]
  wave:
    problem: burgers
    grid: {t: 17, x: 64}
    test_grids: [{t: 33, x: 128}]

experiments:
  die_supervised: &small
    dataset: die
    method: supervised
    model: {modes: 16, width: 16}
    steps: 500
    seeds: [0, 1]
  die_pino: {<<: *small, method: pino, labels: 0}
  die_curriculum: &staged
    <<: *small
    method: curriculum
    stages:
      - {share: 1, grid: {x: 17, y: 17}, modes: 12}
      - {share: 2}
  die_pseudo_label: {<<: *small, method: pseudo_label}

  rock_supervised: {<<: *small, dataset: rock}
  rock_pino: {<<: *small, dataset: rock, method: pino, labels: 0}
  rock_curriculum: {<<: *staged, dataset: rock}
  rock_pseudo_label: {<<: *small, dataset: rock, method: pseudo_label}

  wave_supervised: {<<: *small, dataset: wave}
  wave_pino: {<<: *small, dataset: wave, method: pino, labels: 0}
  wave_curriculum:
    <<: *small
    dataset: wave
    method: curriculum
    stages:
      - {share: 1, parameters: {viscosity: 0.03}, modes: 8}
      - {share: 3}
  wave_pseudo_label: {<<: *small, dataset: wave, method: pseudo_label}
