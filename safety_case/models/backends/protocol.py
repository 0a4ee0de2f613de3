"""What scoring and the guard ask of a model, whatever runs it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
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
    runtime: str | None
    """What runs it, with its options, where that is not torch running a factory's module."""
    external: Mapping[str, str]
    """The SHA-256 of each file that goes with its own, by its path from there."""
    on_pass: Callable[[int], None]
    """Hears of every batch that goes through, forwards or backwards, with its size."""

    @property
    def computes_on(self) -> torch.device:
        """Where the network itself runs. Its inputs and outputs are on `device`, with float64."""

    def passing(self) -> AbstractContextManager[None]:
        """Held while the gate sends many batches through it."""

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


def unheard(images: int) -> None:
    """Not a lambda, which would keep a guard from being pickled."""


def counted(images: Tensor, on_pass: Callable[[int], None]) -> Tensor:
    """Reports a forward pass of the images now, and each backward pass when it comes."""
    on_pass(samples := images.shape[0])
    if images.requires_grad and torch.is_grad_enabled():
        # On a view, or the hooks of several passes would pile up on the caller's tensor.
        images = images.view_as(images)
        images.register_hook(lambda _: on_pass(samples))  # type: ignore[no-untyped-call]
    return images
