"""ReAct: rectified activations (Sun, Guo and Li, 2021)."""

import numpy as np
from torch import Tensor

from safety_case.supervisors import given
from safety_case.supervisors.methods.shaping.base import Shaping
from safety_case.supervisors.protocol import FitData


class ReAct(Shaping):
    """Clips the features at a percentile of all training activations."""

    needs = frozenset({"training", "features", "head"})

    def __init__(self, *, percentile: float = 0.9) -> None:
        super().__init__()
        self.percentile = percentile

    def fit(self, data: FitData) -> None:
        super().fit(data)
        # torch.quantile refuses more than 2**24 values.
        level = np.quantile(given.training_features(data).float().cpu().numpy(), self.percentile)
        self.state["level"] = self.state["bias"].new_tensor(float(level))

    def shape(self, features: Tensor) -> Tensor:
        return features.minimum(self.state["level"])
