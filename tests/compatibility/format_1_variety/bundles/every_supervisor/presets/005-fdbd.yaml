method: fdbd
description: >-
  Judges the mean distance from the features to the decision boundaries, relative to their
  distance from the training mean (Liu and Qin, 2024).
known_limits:
  - >-
    An outlier that falls deep inside one class's region is accepted.
  - >-
    It needs a final linear layer.
