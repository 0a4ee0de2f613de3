method: mahalanobis
description: >-
  Judges the distance from the features to the nearest class mean, under a covariance shared by
  all classes (Lee, Lee, Lee and Shin, 2018). It uses the final features only and leaves the image
  unchanged.
known_limits:
  - >-
    It assumes that each class is one Gaussian, and can be near chance on outliers that resemble
    the training images.
  - >-
    The covariance needs many more training samples than there are features.
