method: pytorch_ood
description: >-
  A detector of the pytorch-ood library, fed from the same network pass as the other supervisors.
known_limits:
  - >-
    Its scores have the library's precision, mostly float32, so very confident inputs can tie.
  - >-
    Detectors of feature maps are given the pooled features.
  - >-
    The deployed guard needs the same version of pytorch-ood.
