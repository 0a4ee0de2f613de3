method: ensemble
combine: mean
description: >-
  Puts the scores of its members on a common scale, learnt from the tuning inliers, and combines
  them.
known_limits:
  - >-
    Its members watch the same network, so their misses are not independent.
  - >-
    A weak member dilutes the mean, and a noisy one dominates the maximum.
  - >-
    It costs as much as all its members together, and fails when any of them does.
