"""Finds the logits in what a network returns."""

from collections.abc import Collection, Mapping

from torch import Tensor

from safety_case.errors import MeasurementError, suggestion


def named_outputs(returned: object) -> dict[str, Tensor]:
    """The tensors that a network returned, by key, field or position; a lone one is `0`."""
    entries: Mapping[object, object]
    if isinstance(returned, Tensor):
        entries = {0: returned}
    elif isinstance(returned, Mapping):
        entries = returned
    elif isinstance(returned, tuple | list):
        entries = dict(enumerate(returned))
        if hasattr(returned, "_asdict"):
            entries = returned._asdict()
    else:
        entries = {**getattr(returned, "__dict__", {}), "logits": getattr(returned, "logits", None)}
    return {str(key): value for key, value in entries.items() if isinstance(value, Tensor)}


def as_rows(tensor: Tensor) -> Tensor:
    """Drop the trailing axes of length one that a convolutional head leaves."""
    return tensor.flatten(1) if tensor.ndim > 2 and tensor.shape[2:].numel() == 1 else tensor


def logits_key(
    outputs: Mapping[str, Tensor], *, images: int, named: str | None, derived: Collection[str] = ()
) -> str:
    """Which output holds the logits. `derived` ones are known to be features or probabilities."""
    if named is not None and named not in outputs:
        raise MeasurementError(
            f"The network returns no tensor under `output: {named}`.{suggestion(named, outputs)}"
        )
    if named is None and "logits" in outputs:
        named = "logits"
    offered = outputs if named is None else {named: outputs[named]}
    shaped = [key for key, tensor in offered.items() if _shaped_like_logits(tensor, images)]
    likely = [key for key in shaped if key not in derived] or shaped
    if len(likely) == 1:
        return likely[0]

    if likely:
        listed = ", ".join(f"`{key}` {list(outputs[key].shape)}" for key in likely)
        raise MeasurementError(
            f"The network returns several tensors that could be its logits: {listed}. Name the "
            "right one with `output` in the model's section."
        )
    found = ", ".join(f"{list(tensor.shape)} {tensor.dtype}" for tensor in offered.values())
    raise MeasurementError(
        f"For {images} images the network returns {found or 'no tensor'}, where logits are real "
        "numbers with a row for each image and a column for each of at least two classes. "
        "Have it return those; for a single logit z, return [0, z]."
    )


def _shaped_like_logits(tensor: Tensor, images: int) -> bool:
    rows = as_rows(tensor)
    return (
        rows.is_floating_point()
        and rows.ndim == 2
        and rows.shape[0] == images
        and rows.shape[1] > 1
    )
