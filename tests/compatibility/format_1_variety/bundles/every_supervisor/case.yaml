safety_case: 1
models:
  net:
    factory: parts.py:build
    checkpoints: weights.pt
    input: {size: 8, mean: 0.5, std: 0.25}
data:
  train: {path: train.npz}
  in_distribution: {path: test.npz}
  ood:
    grey: {path: grey.npz, role: verify}
    noise: {generator: uniform_noise, count: 40, role: tune}
  split: {tune: 0.2, calibrate: 0.2}
supervisors:
  baseline: {method: baseline}
  openmax: {method: openmax}
  energy: {method: energy}
  max_logit: {method: max_logit}
  gen: {method: gen}
  mahalanobis: {method: mahalanobis}
  relative_mahalanobis: {method: relative_mahalanobis}
  knn: {method: knn}
  vim: {method: vim}
  fdbd: {method: fdbd}
  react: {method: react}
  ash: {method: ash}
  scale: {method: scale}
  ensemble: {method: ensemble}
  she: {method: pytorch_ood, detector: SHE}
release: {supervisor: ensemble, threshold: {false_rejection_rate: 20%}}
report: {gallery: false}
requirements:
  - {id: SR-1, check: miss_rate <= 90%}
  - {id: SR-2, check: false_rejection_rate <= 60%}
