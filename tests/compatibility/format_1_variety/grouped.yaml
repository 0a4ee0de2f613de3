safety_case: 1
models: {net: {scores: grouped.csv}}
data: {split: {tune: 0, calibrate: 0.25}}
release: {threshold: {false_rejection_rate: 20%}}
requirements:
  - {id: accuracy, check: accuracy >= 0.3, checkpoints: release}
  - {id: drop-accuracy, check: drop(accuracy) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-accuracy, check: spread(accuracy) <= 0.2, blocking: none}
  - {id: auroc, check: auroc >= 0.3, checkpoints: release}
  - {id: drop-auroc, check: drop(auroc) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-auroc, check: spread(auroc) <= 0.2, blocking: none}
  - {id: aupr_out, check: aupr_out >= 0.3, checkpoints: release, blocking: none}
  - {id: drop-aupr_out, check: drop(aupr_out) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-aupr_out, check: spread(aupr_out) <= 0.2, blocking: none}
  - {id: aupr_in, check: aupr_in >= 0.3, checkpoints: release, blocking: none}
  - {id: drop-aupr_in, check: drop(aupr_in) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-aupr_in, check: spread(aupr_in) <= 0.2, blocking: none}
  - {id: fpr95, check: fpr95 <= 0.5, checkpoints: release}
  - {id: drop-fpr95, check: drop(fpr95) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-fpr95, check: spread(fpr95) <= 0.2, blocking: none}
  - {id: fpr95_id_positive, check: fpr95_id_positive <= 0.5, checkpoints: release}
  - {id: drop-fpr95_id_positive, check: drop(fpr95_id_positive) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-fpr95_id_positive, check: spread(fpr95_id_positive) <= 0.2, blocking: none}
  - {id: cbpl, check: cbpl >= 0.3, checkpoints: release}
  - {id: drop-cbpl, check: drop(cbpl) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-cbpl, check: spread(cbpl) <= 0.2, blocking: none}
  - {id: cov10, check: cov10 >= 0.3, checkpoints: release}
  - {id: drop-cov10, check: drop(cov10) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-cov10, check: spread(cov10) <= 0.2, blocking: none}
  - {id: selective_cbpl, check: selective_cbpl >= 0.3, checkpoints: release}
  - {id: drop-selective_cbpl, check: drop(selective_cbpl) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-selective_cbpl, check: spread(selective_cbpl) <= 0.2, blocking: none}
  - {id: selective_cov10, check: selective_cov10 >= 0.3, checkpoints: release}
  - {id: drop-selective_cov10, check: drop(selective_cov10) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-selective_cov10, check: spread(selective_cov10) <= 0.2, blocking: none}
  - {id: miss_rate, check: miss_rate <= 0.5, checkpoints: release}
  - {id: drop-miss_rate, check: drop(miss_rate) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-miss_rate, check: spread(miss_rate) <= 0.2, blocking: none}
  - {id: false_rejection_rate, check: false_rejection_rate <= 0.5, checkpoints: release}
  - {id: drop-false_rejection_rate, check: drop(false_rejection_rate) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-false_rejection_rate, check: spread(false_rejection_rate) <= 0.2, blocking: none}
  - {id: accepted_error_rate, check: accepted_error_rate <= 0.5, checkpoints: release}
  - {id: drop-accepted_error_rate, check: drop(accepted_error_rate) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-accepted_error_rate, check: spread(accepted_error_rate) <= 0.2, blocking: none}
  - {id: fpr80, check: fpr80 <= 0.5, checkpoints: release}
  - {id: drop-fpr80, check: drop(fpr80) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-fpr80, check: spread(fpr80) <= 0.2, blocking: none}
  - {id: cov20, check: cov20 >= 0.3, checkpoints: release}
  - {id: drop-cov20, check: drop(cov20) <= 0.2, checkpoints: release, blocking: none}
  - {id: spread-cov20, check: spread(cov20) <= 0.2, blocking: none}
  - {id: by-class, check: false_rejection_rate <= 0.3, slice: class, checkpoints: release}
  - {id: by-light, check: auroc >= 0.7, slice: light, confidence: 0.99}
  - {id: drop-by-light, check: drop(miss_rate) <= 0.5, slice: light, blocking: none}
  - {id: estimate, check: fpr95 <= 0.9, confidence: none}
waivers:
  - {requirement: by-class, reason: Too few samples., approved_by: Safety manager, expires: 2999-12-31}
  - {requirement: selective_cbpl, reason: Too few samples., approved_by: Safety manager, expires: 2999-12-31}
  - {requirement: selective_cov10, reason: Too few samples., approved_by: Safety manager, expires: 2999-12-31}
  - {requirement: auroc, reason: Too few samples., approved_by: Safety manager, expires: 2999-12-31}
  - {requirement: by-light, reason: Too few samples., approved_by: Safety manager, expires: 2020-01-01}
