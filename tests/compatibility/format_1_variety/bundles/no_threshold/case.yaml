safety_case: 1
models: {net: {scores: once.csv}}
release: {model: net}
requirements: [{id: SR-1, check: auroc >= 0.7}]
