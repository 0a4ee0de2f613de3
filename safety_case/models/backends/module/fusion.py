"""Rewrites a network for speed, and keeps the result only where it behaves like the original."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from safety_case.models.backends.module.network import Network
from safety_case.models.devices import holds_values
from safety_case.models.speed.plan import REWRITES, planned
from safety_case.models.speed.tracing import Replay, Trace, Untraceable

_MOST_IMAGES, _FEWEST_IMAGES = 8, 2
# Large images cost more to check, and each tries a rewrite in more places.
_CHECKED_PIXELS = 8 * 128 * 128
# As shares of the original's size. A unit within rounding of zero can land on the other side of a
# ReLU, which moves the gradient by far more than it moves any output.
_TOLERANCES = {"logits": 1e-4, "features": 1e-4, "input gradients": 2e-2}


@dataclass(frozen=True)
class Rewrite:
    network: Network
    applied: tuple[str, ...]
    note: str
    """How close the rewritten network came, and why any rewrite was given up."""


class _Differs(Exception):
    pass


def rewritten(network: Network, sample: Tensor, *, only: Sequence[str] | None = None) -> Rewrite:
    """The fastest form of an inspected network that agrees with it on `sample`, real images.

    `network` is not changed. `only` limits the choice to some of `REWRITES`.
    """
    if not holds_values(sample):
        return Rewrite(network, (), "Not rewritten: this device holds no values to check against.")
    affordable = _CHECKED_PIXELS // sample.shape[2:].numel()
    sample = sample[: min(max(affordable, _FEWEST_IMAGES), _MOST_IMAGES)].detach()
    trace = Trace()
    try:
        expected = _behaviour(network.through(trace.record), sample)
    except Exception as error:
        return Rewrite(network, (), f"Not rewritten: {_cause(error)}.")

    wanted = [name for name in REWRITES if only is None or name in only]
    notes = []
    while wanted:
        try:
            replay, applied = planned(trace, wanted)
            wanted = list(applied)
            if applied:
                gaps = _checked(network, replay, sample, expected)
                notes.append(
                    f"On {len(sample)} images the rewritten network differs from the original by "
                    + ", ".join(f"{gap:.0e} ({name})" for name, gap in gaps.items())
                    + ", relative to their size."
                )
                return Rewrite(network.through(replay), applied, " ".join(notes))
        except Exception as error:
            notes.append(f"Gave up {wanted.pop()}: {_cause(error)}.")
    notes.append("The original network was used." if notes else "No rewrite suits this network.")
    return Rewrite(network, (), " ".join(notes))


def _behaviour(network: Network, sample: Tensor) -> dict[str, Tensor]:
    with torch.inference_mode(False), torch.enable_grad():
        images = sample.clone().requires_grad_()
        logits, features = network.run(images)
        found = {"logits": logits, "features": features}
        if logits.requires_grad:
            # Fixed, uneven weights: every class takes part, and nothing saturates or cancels.
            weights = torch.arange(logits.numel(), device=logits.device).view_as(logits).cos()
            (found["input gradients"],) = torch.autograd.grad(
                (logits * weights).sum(), images, allow_unused=True
            )
    return {name: value.detach() for name, value in found.items() if value is not None}


def _checked(
    network: Network, replay: Replay, sample: Tensor, expected: dict[str, Tensor]
) -> dict[str, float]:
    strict = network.through(replay.strictly)
    found = _behaviour(strict, sample)
    if found.keys() != expected.keys():
        raise _Differs("the input gradients were lost")
    gaps = {name: _gap(found[name], expected[name]) for name in expected}
    # Scoring also makes passes without gradients, and at other batch sizes.
    with torch.no_grad():
        alone = _gap(strict(sample[-1:].clone()), expected["logits"][-1:])
    for name, gap in (*gaps.items(), ("logits", alone)):
        if not gap <= _TOLERANCES[name]:
            raise _Differs(f"the {name} differed by {gap:.0e}, above {_TOLERANCES[name]:.0e}")
    return gaps | {"logits": max(gaps["logits"], alone)}


def _gap(found: Tensor, expected: Tensor) -> float:
    """The worst image's distance, relative to its own size. NaN where either is not finite."""
    if found.shape != expected.shape:
        return float("inf")
    found, expected = found.flatten(1).double(), expected.flatten(1).double()
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-300)).max())


def _cause(error: Exception) -> str:
    text = str(error).partition("\n")[0].rstrip(".")
    return text if isinstance(error, _Differs | Untraceable) else f"{type(error).__name__}: {text}"
