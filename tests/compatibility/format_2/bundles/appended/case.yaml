safety_case: 1
models: {net: {scores: appended.csv}}
release: {model: net}
requirements: [{id: SR-1, check: miss_rate <= 5%}]
waivers:
  - {requirement: SR-1, verdicts: [inconclusive], reason: Too few outliers., approved_by: Safety manager, expires: 2999-01-01}
