"""The `models` section: networks, their preprocessing and their training."""

from typing import Any, Literal

from pydantic import Field

from safety_case.case.base import Number, PathText, Section, Text, Whole


class Input(Section):
    """Preprocessing: convert, resize, crop, scale to 0..1, `transform`, then normalise."""

    size: tuple[Whole, Whole] | None = None
    """Height and width that the network takes; one number for a square. Without it, unchanged."""
    resize: Whole | tuple[Whole, Whole] | None = None
    """Resize the shorter side (or both) to this first, then crop `size` from the centre."""
    interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"] = "bilinear"
    channels: Literal[1, 3] = 3
    """By default 1 where `mean` or `std` is a list of one value, else 3."""
    mean: tuple[Number, ...] = (0.0,)
    std: tuple[Number, ...] = (1.0,)
    transform: Text | None = None
    """`file.py:callable` that turns one PIL image into a channels-first float tensor."""


class Training(Section):
    epochs: Whole = 200


class Model(Section):
    factory: Text | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    checkpoints: tuple[PathText, ...] = ()
    """A path or a glob, or a list of them."""
    state_key: Text | None = None
    """The key of the weights in a checkpoint file, where it is not a usual one."""
    features: Text | None = None
    """The module whose input is the feature vector; by default the final linear layer."""
    rewrite: bool = True
    """Whether the network may be rewritten for speed, where it then gives the same outputs."""
    input: Input = Input()
    log: PathText | None = None
    training: Training | None = None
    scores: PathText | None = None
    confidence_column: Text | None = None
    """A column of the score table in which higher means more normal, in place of `score`."""
