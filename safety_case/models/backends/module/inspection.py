"""What a trial pass reveals: whether a network gives steady logits, and where they come from."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from safety_case.case.sections.models import OutputKind
from safety_case.errors import MeasurementError, blaming
from safety_case.models.backends.module.returned import as_rows
from safety_case.models.backends.output_kinds import kind_of_outputs
from safety_case.models.devices import holds_values

Calls = Mapping[str, tuple[nn.Module, Tensor]]
"""Linear layers by name, in the order they ran, each with its input."""

UNSTEADY = (
    "The network gives other outputs each time it sees the same images, even in eval mode, so no "
    "score of it can be repeated. Look for `F.dropout` without `training=self.training`, for added "
    "noise, or for state kept between calls."
)

_PROBE_IMAGES = 4
# Of the largest logit. Kernels differ with the batch size, by about 1e-6 in float32 and by up to
# 1e-3 with TF32.
_ROUNDING = 1e-4
_TF32_ROUNDING = 5e-3


def blaming_network(probe: Tensor) -> AbstractContextManager[None]:
    shape = " x ".join(map(str, probe.shape[1:]))
    subject = f"The network fails on images of {shape} (channels x height x width) with"
    way_out = "Check `size` and `channels` under the model's `input`."
    return blaming(MeasurementError, subject, way_out)


def identical(one: Tensor, other: Tensor) -> bool:
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    return not holds_values(one) or torch.allclose(one, other, rtol=0, atol=0, equal_nan=True)


def close(one: Tensor, other: Tensor) -> bool:
    if one.shape != other.shape or not holds_values(one):
        return one.shape == other.shape
    # Non-finite logits are left for scoring, which can name the sample.
    if not torch.equal(finite := one.isfinite(), other.isfinite()):
        return False
    one, other = one.where(finite, 0), other.where(finite, 0)
    share = _TF32_ROUNDING if one.is_cuda and _uses_tf32() else _ROUNDING
    return bool((one - other).abs().max() <= share * other.abs().max() + 1e-7)


def _uses_tf32() -> bool:
    cudnn: Any = torch.backends.cudnn
    return bool(cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32)


def probe_images(sample: Tensor) -> Tensor:
    real = sample[: _PROBE_IMAGES - 1].detach()
    # A dull image has other extremes and another spread than the batch, whatever the data.
    dull = torch.lerp(real.mean(dim=(0, 2, 3), keepdim=True), real[:1].flip(-1, -2), 0.3)
    return torch.cat([real, dull])


def require_kind(outputs: Tensor, kind: OutputKind, calls: Calls, slack: float = 1e-3) -> None:
    """Supervisors would misread outputs that are not what the case says."""
    if kind != "logits":
        # Probabilities in eight bits lose the small ones, so their sum may fall well short of 1.
        if outputs.isfinite().any() and kind_of_outputs(outputs, 0.6) != kind:
            raise MeasurementError(
                f"The model has `output_kind: {kind}`, but its outputs run from "
                f"{float(outputs.min()):.3g} to {float(outputs.max()):.3g} and are no {kind} of "
                "the classes. Correct it, or remove it."
            )
        return
    found = kind_of_outputs(outputs, slack)
    ending = {"probabilities": "softmax", "log_probabilities": "log-softmax"}.get(found)
    if ending is None and outputs.isfinite().all() and final_layer(outputs, calls, torch.sigmoid):
        ending = "sigmoid"
    if ending is not None:
        otherwise = "" if found == "logits" else f" If that cannot be, add `output_kind: {found}`."
        raise MeasurementError(
            f"The network ends in a {ending}, so its outputs are not logits, and supervisors would "
            f"misread them. Give the network without the final {ending}.{otherwise}"
        )


def refuse_unsteady(network: Callable[[Tensor], Tensor], probe: Tensor, logits: Tensor) -> None:
    if not close(network(probe.clone()), logits):
        raise MeasurementError(UNSTEADY)
    depends = (
        "so an image has no score of its own. Look for BatchNorm with `track_running_stats=False`, "
        "for statistics over the whole batch, or for `squeeze()` without an axis."
    )
    try:
        alone = network(probe[-1:].clone())
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise MeasurementError(
            f"The network works on a batch but not on one image ({error}), {depends}"
        ) from error
    if not close(torch.cat([logits[:-1], alone]), logits):
        raise MeasurementError(
            f"The network's output for an image depends on the rest of the batch, {depends}"
        )


def is_linear(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.kernel_size == (1, 1) and layer.groups == 1
    return isinstance(layer, nn.Linear)


def linear_parts(layer: Any) -> tuple[Tensor, Tensor]:
    weight = layer.weight.detach().flatten(1)
    return weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()


def as_features(seen: Tensor) -> Tensor:
    """One row an image: feature maps are averaged over their height and width."""
    return seen.mean(dim=(2, 3)) if seen.ndim == 4 else as_rows(seen)


def require_features(layer: str, seen: Tensor | None, images: int) -> None:
    if seen is None:
        raise MeasurementError(
            f"`features: {layer}` names a module that the network never calls with a tensor. "
            "Name one whose input is the feature vector."
        )
    if as_features(seen).ndim != 2 or len(seen) != images or not seen.is_floating_point():
        raise MeasurementError(
            f"The input of `features: {layer}` has the shape {list(seen.shape)} for {images} "
            "images. Name a module whose input is a vector or a feature map for each image."
        )


def final_layer(
    logits: Tensor, calls: Calls, then: Callable[[Tensor], Tensor] = torch.positive
) -> str | None:
    """The last linear layer for which logits = then(features @ weight.T + bias) holds."""
    for name, (layer, seen) in reversed(list(calls.items())):
        weight, bias = (part.to(logits.device) for part in linear_parts(layer))
        features = as_features(seen)
        fits = features.shape == (len(logits), weight.shape[1]) and len(weight) == logits.shape[1]
        if fits and close(then(features @ weight.T + bias), logits):
            return name
    return None


def derived_outputs(outputs: Mapping[str, Tensor], calls: Calls) -> set[str]:
    """Among several outputs, the probabilities, and the features that feed another output."""
    rows = {key: as_rows(tensor) for key, tensor in outputs.items()}
    rows = {key: row for key, row in rows.items() if row.ndim == 2 and row.is_floating_point()}
    if len(rows) < 2:
        return set()
    heads = filter(None, (final_layer(row, calls) for row in rows.values()))
    features = [as_features(calls[head][1]) for head in heads]
    return {
        key
        for key, row in rows.items()
        if any(identical(row, seen) for seen in features)
        or (holds_values(row) and kind_of_outputs(row) != "logits")
    }
