"""Torch, imported on first use.

Reading a case needs each supervisor's parameters, and must work where torch is absent or too slow
to import, as for an auditor. So the files in `methods` take `torch` and `Tensor` from here.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Tensor", "torch"]


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("torch"), name)


if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:
    torch, Tensor = _OnFirstUse(), Any
