method: baseline
description: >-
  Rejects an input when the network's largest softmax probability is low (Hendrycks and Gimpel,
  2017). It needs no fitting and no extra pass.
known_limits:
  - >-
    A network can be highly confident on inputs far from its training data, and this supervisor
    accepts them.
  - >-
    It also rejects valid inputs that lie between two known classes.
