safety_case: 1
models: {net: {scores: broken.csv}}
data: {split: none}
requirements: [{id: SR-1, check: auroc >= 0.7}]
