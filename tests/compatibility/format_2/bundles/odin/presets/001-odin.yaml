method: odin
search: fast
temperature: [50, 100, 200, 500, 700, 1000, 1500, 2000]
epsilon: {from: 0, to: 0.004, steps: 21}
description: >-
  Moves the image a small step towards higher confidence, then judges the largest softmax
  probability at a high temperature (Liang, Li and Srikant, 2018).
known_limits:
  - >-
    Each input costs a backward pass and a second forward pass, so the target platform must
    compute gradients.
  - >-
    A search fits its parameters to the outlier sets used for tuning; they may not suit other
    outliers or later checkpoints.
