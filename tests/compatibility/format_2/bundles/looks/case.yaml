safety_case: 1
models: {net: {scores: looks.csv}}
hazards:
  H-1:
    attributes: {asil: B}
    triggering_conditions: {TC-1: {text: Debris., per_hour: 0.1, harm: 1%, source: Fleet log}}
data: {ood: {near: {covers: TC-1}}, split: {tune: 0.2, calibrate: 0.2}}
release: {supervisor: best, attempts: 2, threshold: {miss_rate: 15%, confidence: 0.8}}
requirements:
  - {id: SR-1, check: harm_rate <= 3e-4, mitigates: H-1}
  - {id: SR-2, check: spread(fpr95) <= 0.4}
  - {id: SR-3, check: spread(accuracy) <= 0.1}
  - {id: SR-4, check: selective_cov20 >= 0.1}
