"""Operations of torch that its exporter lacks, or spells out at length."""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18 as op


def translations() -> dict[Any, Callable[..., Any]]:
    return {torch.ops.aten.sort.stable: _stable_sort, torch.ops.aten.isfinite.default: _is_finite}


def _is_finite(self: Any) -> Any:
    infinite: Any = op.Constant(value_float=torch.inf)
    return op.Less(op.Abs(self), op.CastLike(infinite, self))


def _stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Among equal values, TopK takes the one with the lower index first."""
    length: Any = op.Shape(self, start=dim, end=dim + 1 or None)
    return op.TopK(self, length, axis=dim, largest=int(descending), sorted=1)
