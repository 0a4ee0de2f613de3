safety_case: 1
models:
  net:
    factory: parts.py:build
    checkpoints: weights.pt
    depends_on: parts.py
    input: {size: 8, mean: 0.5, std: 0.25, transform: 'parts.py:gamma'}
data:
  train: {path: train.npz}
  in_distribution: {path: test.npz}
  ood:
    grey: {path: grey.npz, role: verify}
    noise: {generator: uniform_noise, count: 40, role: tune}
  split: {tune: 0.2, calibrate: 0.2}
supervisors:
  own: {method: 'parts.py:FromMean'}
release: {supervisor: own, threshold: {false_rejection_rate: 20%}}
report: {gallery: false}
requirements:
  - {id: SR-1, check: miss_rate <= 90%}
  - {id: SR-2, check: false_rejection_rate <= 60%}
