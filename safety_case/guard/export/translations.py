"""Operations of torch that its exporter lacks, or turns into some that take no float64."""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18 as op


def translations() -> dict[Any, Callable[..., Any]]:
    return {torch.ops.aten.sort.stable: _stable_sort}


def _stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Among equal values, TopK takes the one with the lower index first."""
    length: Any = op.Shape(self, start=dim, end=dim + 1 or None)
    return op.TopK(self, length, axis=dim, largest=int(descending), sorted=1)
