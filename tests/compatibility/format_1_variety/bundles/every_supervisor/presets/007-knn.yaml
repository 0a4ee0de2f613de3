method: knn
k: 50
description: >-
  Judges the distance from the unit-length features to the k-th nearest training sample (Sun,
  Ming, Zhu and Li, 2022).
known_limits:
  - >-
    The features of every training sample ship with it, and its time and memory grow with their
    number.
  - >-
    Classes with fewer than k training samples are rejected more often.
  - >-
    An outlier that the network maps among its training samples is accepted.
