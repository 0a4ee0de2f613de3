safety_case: 1
models: {net: {scores: appended.csv}}
release: {model: net}
requirements: [{id: SR-1, check: miss_rate <= 5%}]
