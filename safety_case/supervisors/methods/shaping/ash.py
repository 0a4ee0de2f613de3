"""ASH: activation shaping (Djurisic, Bozanic, Ashok and Liu, 2023)."""

from typing import Literal

from torch import Tensor

from safety_case.supervisors.methods.shaping.base import Shaping, large_activations, sharpening


class Ash(Shaping):
    """Zeroes each sample's small activations. The rest are scaled up (ASH-S), left as they are
    (ASH-P), or given equal shares of the sum of all (ASH-B)."""

    fit_parameters = ()

    def __init__(
        self, *, percentile: float = 0.65, variant: Literal["scale", "prune", "binarise"] = "scale"
    ) -> None:
        super().__init__()
        self.percentile = percentile
        self.variant = variant

    def shape(self, features: Tensor) -> Tensor:
        large = large_activations(features, self.percentile)
        if self.variant == "binarise":
            return large * features.sum(dim=1, keepdim=True) / large.sum(dim=1, keepdim=True)
        pruned = features * large
        return pruned if self.variant == "prune" else pruned * sharpening(features, large)
