method: vim
description: >-
  Adds the part of the features that lies outside their principal subspace to the energy, as a
  virtual logit (Wang, Li, Feng and Zhang, 2022).
known_limits:
  - >-
    It depends on the size of the subspace, by default half the number of features.
  - >-
    It needs a final linear layer, and a largest logit that is positive on average.
