method: standardized_max_logit
description: >-
  Rejects an input when its largest logit is low for the predicted class, by that class's mean and
  deviation on the training data (Jung, Lee, Gwak, Choi and Choo, 2021).
known_limits:
  - >-
    Outliers that drive the logits high are accepted.
  - >-
    The paper's smoothing of borders is not applied; an alarm's patch does that work.
