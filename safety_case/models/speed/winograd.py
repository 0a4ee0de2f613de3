"""Winograd's 3 x 3 convolution for x86 CPUs (Lavin and Gray 2016), where a C compiler is at hand.

torch's direct float32 convolutions already run at the processor's peak, so only fewer
multiplications make them faster. The same transforms written in torch cost more than they save.
"""

import ctypes
import math
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Kernel = Callable[..., int]

# Exact in binary, and with a smaller rounding error than the textbook's 1 and 2.
_A, _B = 0.625, 1.5
_PANEL = 16
_TARGETS = {
    "AVX2": ("-DLANES=8", "-mavx2", "-mfma"),
    "AVX512": ("-DLANES=16", "-mavx512f", "-mfma"),
}


@cache
def native_kernel() -> Kernel | None:
    """The kernel for this processor, compiled once in a process. None where that cannot be done."""
    flags = _TARGETS.get(torch.backends.cpu.get_cpu_capability())
    return compiled(flags) if flags and sys.platform == "linux" else None


def compiled(flags: tuple[str, ...]) -> Kernel | None:
    source = Path(__file__).with_suffix(".c")
    options = ["-O2", "-std=gnu11", "-shared", "-fPIC", "-fopenmp", f"-DA={_A}f", f"-DB={_B}f"]
    try:
        compiler = shlex.split(os.environ.get("CC") or "cc")
        # Never kept on disk, so no stale or foreign binary can take part in the evidence.
        with tempfile.TemporaryDirectory() as folder:
            library = str(Path(folder) / "winograd.so")
            command = [*compiler, *options, *flags, str(source), "-o", library]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
            kernel = ctypes.CDLL(library).convolve
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    kernel.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_ssize_t] * 6
    return kernel


def pays_off(weight: torch.Size, maps: torch.Size) -> bool:
    """Whether the kernel takes this layer, and wastes little on tiles that overhang the map."""
    outputs, inputs, *window = weight
    height, width = maps[2:]
    covered = math.ceil(height / 4) * math.ceil(width / 4) * 16
    whole_panels = inputs % _PANEL == outputs % _PANEL == 0
    return window == [3, 3] and whole_panels and covered <= 2 * height * width


@dataclass(frozen=True, eq=False)
class Winograd:
    """One layer with fixed weights, differentiable in its input."""

    kernel: Kernel
    filters: Tensor
    bias: Tensor
    adjoint: Tensor

    @classmethod
    def of(cls, kernel: Kernel, weight: Tensor, bias: Tensor | None) -> "Winograd":
        bias = weight.new_zeros(len(weight)) if bias is None else bias.float().contiguous()
        # The input's gradient is a convolution too, with the filters mirrored and transposed.
        return cls(kernel, _filters(weight), bias, _filters(weight.flip(2, 3).transpose(0, 1)))

    def __call__(self, maps: Tensor) -> Tensor:
        result: Tensor = _Convolve.apply(maps, self)
        return result


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, layer: Winograd) -> Tensor:
        ctx.layer = layer
        images, inputs, height, width = maps.shape
        # The kernel trusts its pointers, so all that it assumes is checked here.
        if (maps.dtype, maps.device.type, inputs) != (torch.float32, "cpu", layer.filters.shape[2]):
            raise TypeError("These are not the feature maps that the layer was rewritten for.")
        maps = maps.contiguous(memory_format=torch.channels_last)
        outputs = len(layer.bias)
        result = torch.empty(
            (images, outputs, height, width),
            dtype=maps.dtype,
            device=maps.device,
            memory_format=torch.channels_last,
        )
        pointers = [tensor.data_ptr() for tensor in (maps, layer.filters, layer.bias, result)]
        if layer.kernel(*pointers, images, height, width, inputs, outputs, torch.get_num_threads()):
            raise MemoryError
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        layer: Winograd = ctx.layer
        no_bias = layer.bias.new_zeros(layer.filters.shape[2])
        return Winograd(layer.kernel, layer.adjoint, no_bias, layer.filters)(gradient), None


def _filters(weight: Tensor) -> Tensor:
    outputs, inputs = weight.shape[:2]
    panels = weight.reshape(outputs // _PANEL, _PANEL, inputs, 9).permute(3, 0, 2, 1)
    transformed = _filter_transform() @ panels.reshape(9, -1).float()
    return transformed.view(36, outputs // _PANEL, inputs, _PANEL)


@cache
def _filter_transform() -> Tensor:
    points = (0.0, _A, -_A, _B, -_B)
    rows = [
        [
            point**power / math.prod(point - other for other in points if other != point)
            for power in range(3)
        ]
        for point in points
    ]
    one_axis = torch.tensor([*rows, [0, 0, 1]], dtype=torch.float64, device="cpu")
    return torch.kron(one_axis, one_axis).float()
