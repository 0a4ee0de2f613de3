method: react
percentile: 0.9
description: >-
  Clips unusually large features before the final layer, then judges the energy (Sun, Guo and Li,
  2021).
known_limits:
  - >-
    It helps only where outliers cause unusually large activations; elsewhere clipping removes
    evidence for inliers.
  - >-
    It needs a final linear layer.
