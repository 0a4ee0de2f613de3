method: relative_mahalanobis
description: >-
  Judges the Mahalanobis distance to the nearest class less that to the training data as a whole,
  which cancels directions that tell no classes apart (Ren et al., 2021).
known_limits:
  - >-
    It is blind to outliers that differ only in the directions that it cancels.
  - >-
    The covariances need many more training samples than there are features.
