safety_case: 1
title: A case of format 1
context:
  function: Names the brightest colour channel.
  operating_domain: Tinted images.
  on_reject: No colour is reported.
  assumptions: [The synthetic images stand for real ones.]
hazards:
  H-1: {text: An untinted image is given a colour., triggering_conditions: {TC-1: Grey., TC-2: Fog.}}
evidence: {data_represents_operation: [Data study 1]}
report: {gallery: true, logo: logo.png}
published:
  source: An earlier study
  figures: [{model: net, supervisor: baseline, dataset: grey, auroc: 0.9}]

models:
  net:
    factory: net.py:build
    checkpoints: epoch_*.pt
    log: log.csv
    input: {size: 6, mean: [0, 0, 0], std: [1, 1, 1]}

data:
  train: {path: train.npz, limit: 120}
  in_distribution: {path: test.npz, annotations: test.csv, group: track}
  ood:
    grey: {path: grey.npz, covers: [TC-1]}
    noise: {generator: uniform_noise, count: 100, seed: 1, role: tune}
    fog: {corruption: fog, severity: 5, role: verify, covers: [TC-2]}
  split: {tune: 0.2, calibrate: 0.2, seed: 3}
  outlier_share: 0.4

supervisors:
  baseline: baseline
  knn: {method: knn, k: {from: 1, to: 9, steps: 3}, tune_at: each}
  both: {method: ensemble, members: [baseline, knn]}

release: {model: net, checkpoint: best, supervisor: both, threshold: {false_rejection_rate: 10%}}

requirements:
  - {id: SR-1, text: Outliers score higher., check: AUROC ≥ 60%, mitigates: [H-1], datasets: [grey]}
  - {id: SR-2, check: miss_rate <= 0.001, checkpoints: release, supervisors: [both]}
  - {id: SR-3, check: false_rejection_rate <= 0.5, slice: light, confidence: 0.9}
  - {id: SR-4, check: spread(accuracy) <= 0.05, checkpoints: {from_epoch: 2}, blocking: none}
  - {id: SR-5, check: drop(auroc) <= 0.1, checkpoints: release, datasets: [grey]}
  - {id: SR-6, check: selective_cov10 >= 0.01, confidence: none, datasets: [grey], blocking: none}
  - {id: SR-7, test: checks.py::test_threshold, rationale: A guard needs a threshold.}

waivers:
  - {requirement: SR-2, reason: Too few samples., approved_by: Safety manager, expires: 2999-12-31}
