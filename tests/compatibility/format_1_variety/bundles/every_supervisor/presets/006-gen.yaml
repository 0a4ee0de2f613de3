method: gen
gamma: 0.1
description: >-
  Judges a generalised entropy of the softmax, which is sensitive to small probabilities (Liu,
  Lochman and Zach, 2023).
known_limits:
  - >-
    It sees only the softmax, so confidently classified outliers are accepted.
  - >-
    Inputs whose rival classes all fall below the probability floor get the same score.
  - >-
    With hundreds of classes the many unlikely ones dominate unless `top` limits them.
