"""What scoring and the guard ask of a model, whatever runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from safety_case.supervisors.protocol import Head, Need


class Backend(Protocol):
    """Takes batches of normalised images. What it cannot do raises `MeasurementError`."""

    classes: int
    device: torch.device
    weights_digest: str | None
    """None where it has no weights that can be read."""
    on_pass: Callable[[int], None]
    """Hears of every batch that goes through, forwards or backwards, with its size."""

    def move(self, device: torch.device) -> None: ...

    def code(self) -> set[type]:
        """The classes whose source decides its outputs."""

    def inspect(self, sample: Tensor) -> None:
        """Try a few images, to learn what it offers and to refuse what cannot be scored."""

    def lacks(self, need: Need) -> str | None:
        """Why it cannot give a supervisor this, if it cannot."""

    def head(self) -> Head: ...

    def run(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits and features, from one pass."""

    def __call__(self, images: Tensor) -> Tensor:
        """The logits alone."""

    def private_copy(self) -> Self:
        """One that others' code may do anything to."""

    def condition(self) -> object:
        """Compares unequal once its mode or weights have been changed."""

    def current_digest(self) -> str | None:
        """Of its weights and buffers as they are now. Far slower than `condition`."""

    def rewritten(self, samples: Sequence[Tensor]) -> "Rewrite":
        """A faster form that agrees with it on these batches. Never for the candidate."""


@dataclass(frozen=True)
class Rewrite:
    backend: Backend
    applied: tuple[str, ...]
    note: str
    """How close the rewritten form came, and why any rewrite was given up."""
