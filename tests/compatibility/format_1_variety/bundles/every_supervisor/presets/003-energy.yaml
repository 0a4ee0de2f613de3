method: energy
temperature: 1
description: >-
  Rejects an input when the log-sum-exp of its logits is low (Liu, Wang, Owens and Li, 2020).
known_limits:
  - >-
    Outliers that drive the logits high, as saturated images and noise can, are accepted.
  - >-
    Classes with smaller logits are rejected more often than others.
