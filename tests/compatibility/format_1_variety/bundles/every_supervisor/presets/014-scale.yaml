method: scale
percentile: 0.65
description: >-
  Scales each input's features by how evenly they are spread, then judges the energy (Xu, Chen,
  Franchi and Yao, 2024).
known_limits:
  - >-
    It assumes features that are never negative, as after a ReLU.
  - >-
    It is sensitive to the percentile, and can do worse than the plain energy on narrow networks.
  - >-
    It needs a final linear layer.
