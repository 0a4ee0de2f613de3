method: openmax
tail: [5, 10, 20, 50, 100]
alpha: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
description: >-
  Models how far each class's training logits lie from their mean with a Weibull distribution, and
  moves the weight of unusually distant logits to an unknown class (Bendale and Boult, 2016).
known_limits:
  - >-
    Every class needs as many correctly classified training samples as the tail is long, which
    early checkpoints may lack.
  - >-
    The tail rests on a few extreme training samples, so the fit can change sharply between
    checkpoints.
  - >-
    A constant added to every logit changes no prediction, but it changes this score. Where the
    largest logits are negative, outliers can score below inliers.
  - >-
    It sees only the logits: an outlier whose logits resemble a known class is accepted.
