method: entropy
description: >-
  Rejects an input when its softmax probabilities are spread over many classes (Hendrycks and
  Gimpel, 2017).
known_limits:
  - >-
    Outliers that the network assigns firmly to one class are accepted.
  - >-
    It is high between any two classes, and so along the borders of a segmenter's regions.
