method: ash
variant: scale
percentile: 0.65
description: >-
  Zeroes each input's small features and scales up the rest, then judges the energy (Djurisic,
  Bozanic, Ashok and Liu, 2023).
known_limits:
  - >-
    It assumes features that are never negative, as after a ReLU.
  - >-
    It is sensitive to the percentile, and can do worse than the plain energy on narrow networks.
  - >-
    It needs a final linear layer.
