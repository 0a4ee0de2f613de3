"""The built-in supervisors' parameters, and what each needs. Known without importing torch."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from safety_case.values.fields import Number, Section, Text, Whole

Positive = Annotated[Number, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Count = Annotated[Whole, Field(ge=1)]


class NoParameters(Section):
    pass


class OdinParameters(Section):
    temperature: Positive = 1000.0
    """Divides the logits before the softmax."""
    epsilon: Annotated[Number, Field(ge=-1, le=1)] = 0.0014
    """The step on each pixel, on the 0..1 scale. A negative one lowers the confidence."""


class OpenMaxParameters(Section):
    tail: Annotated[Whole, Field(ge=2)] = 20
    """How many of each class's largest training distances the Weibull is fitted to."""
    alpha: Count = 10
    """How many of the highest logits are revised."""
    score: Literal["known", "unknown"] = "known"
    """Judge by the largest probability of a known class, or by that of the unknown class."""
    weibull: Literal["builtin", "libmr"] = "builtin"
    """Whose maximum-likelihood fit is used."""


class EnergyParameters(Section):
    temperature: Positive = 1.0
    """Divides the logits inside the log-sum-exp."""


class GenParameters(Section):
    gamma: Positive = 0.1
    """The exponent; the smaller, the more the unlikely classes count."""
    top: Count | None = None
    """How many of the most probable classes count; by default all."""
    floor: Annotated[Number, Field(ge=0, lt=0.5)] = 1e-7
    """Probabilities are kept at least this far from 0 and 1."""


class KnnParameters(Section):
    k: Count = 50
    """The rank of the neighbour whose distance is the score."""


class VimParameters(Section):
    dimensions: Count | None = None
    """The size of the principal subspace; by default half the number of features."""


class ReActParameters(Section):
    percentile: Annotated[Number, Field(gt=0, le=1)] = 0.9
    """The share of the training activations that lie below the clipping level."""


class ScaleParameters(Section):
    percentile: Share = 0.65
    """The share of a sample's activations that count as small."""


class AshParameters(ScaleParameters):
    variant: Literal["scale", "prune", "binarise"] = "scale"
    """What becomes of the large activations: ASH-S, ASH-P or ASH-B."""


class EnsembleParameters(Section):
    combine: Literal["mean", "max"] = "mean"
    """How the members' normalised scores become one."""


class PytorchOodParameters(Section):
    model_config = ConfigDict(extra="allow")

    detector: Text
    """The name of a class in `pytorch_ood.detector`. Other keys go to its constructor."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Arguments that are never searched, such as one whose value is a list."""


@dataclass(frozen=True)
class Method:
    parameters: type[Section] = NoParameters
    """One setting, with defaults and ranges."""
    needs_training: bool = False
    needs_labels: bool = False
    logits_only: bool = False
    """Whether a table of logits can feed it. ODIN can at epsilon 0 alone, so it is not marked."""
    lists: tuple[str, ...] = ()
    """Parameters whose value is itself a list or a mapping, and so is not a search."""
    open: bool = False
    """Whether it takes keys that `parameters` does not name."""


METHODS: dict[str, Method] = {
    "baseline": Method(logits_only=True),
    "odin": Method(OdinParameters),
    "openmax": Method(OpenMaxParameters, needs_training=True, needs_labels=True, logits_only=True),
    "energy": Method(EnergyParameters, logits_only=True),
    "max_logit": Method(logits_only=True),
    "gen": Method(GenParameters, logits_only=True),
    "mahalanobis": Method(needs_training=True, needs_labels=True),
    "relative_mahalanobis": Method(needs_training=True, needs_labels=True),
    "knn": Method(KnnParameters, needs_training=True),
    "vim": Method(VimParameters, needs_training=True),
    "fdbd": Method(needs_training=True),
    "react": Method(ReActParameters, needs_training=True),
    "ash": Method(AshParameters),
    "scale": Method(ScaleParameters),
    "ensemble": Method(EnsembleParameters, logits_only=True),
    "pytorch_ood": Method(PytorchOodParameters, lists=("args",), open=True),
}
