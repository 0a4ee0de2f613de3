"""Chooses cheaper stand-ins for recorded calls, from their shapes and data flow alone."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from safety_case.models.speed.tracing import Call, Function, Replay, Trace
from safety_case.models.speed.winograd import Winograd, native_kernel, pays_off

FOLDING = "BatchNorm folding"
IN_PLACE = "in-place ReLU and addition"
CHANNELS_LAST = "channels-last"
WINOGRAD = "Winograd convolution"
REWRITES = (FOLDING, IN_PLACE, CHANNELS_LAST, WINOGRAD)
"""From the least to the most likely to differ, so a failed check drops them from the end."""

# Transformed filters take eight times the room of the weights.
_WINOGRAD_WEIGHTS = 2**25

_BATCH_NORM_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(functional.batch_norm).parameters.items()
}
_RELUS = (functional.relu, torch.relu, Tensor.relu)
_ADDITIONS = (Tensor.add, torch.add)
# Their results are new tensors that their own gradients do not need.
_OVERWRITABLE = (torch.conv2d, functional.batch_norm, *_ADDITIONS)
_MAY_COPY = frozenset({"view", "view_as", "reshape", "reshape_as", "flatten", "contiguous"})
_IN_PLACE_NAME = re.compile(r"[a-z].*_|__i[a-z]+__|__setitem__")


@dataclass(frozen=True, eq=False)
class _Convolution:
    weight: Tensor
    bias: Tensor | None
    options: dict[str, Any]
    maps: torch.Size
    layout: torch.memory_format | None = None

    def __call__(self, maps: Tensor) -> Tensor:
        if self.layout is not None:
            maps = maps.contiguous(memory_format=self.layout)
        return torch.conv2d(maps, self.weight, self.bias, **self.options)


@dataclass
class _Plan:
    calls: list[Call]
    convolutions: dict[int, _Convolution]
    replacements: dict[int, Function] = field(default_factory=dict)


def planned(trace: Trace, wanted: Collection[str]) -> tuple[Replay, tuple[str, ...]]:
    """A replay with those of the wanted rewrites that change anything, and their names."""
    found = {call.position: _convolution(call) for call in trace.calls}
    plan = _Plan(trace.calls, {position: layer for position, layer in found.items() if layer})
    steps = {
        FOLDING: _fold,
        IN_PLACE: _in_place,
        CHANNELS_LAST: _channels_last,
        WINOGRAD: _winograd,
    }
    with torch.no_grad():
        applied = tuple(name for name in REWRITES if name in wanted and steps[name](plan))
    layers = {position: _on_input(layer) for position, layer in plan.convolutions.items()}
    return Replay(trace.functions, layers | plan.replacements, trace.image_shape), applied


def _convolution(call: Call) -> _Convolution | None:
    if call.function is not torch.conv2d or not _only_first_varies(call):
        return None
    given = call.arguments(
        input=None, weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1
    )
    maps, weight, bias = given.pop("input"), given.pop("weight"), given.pop("bias")
    if maps.ndim != 4 or maps.dtype != torch.float32:
        return None
    return _Convolution(weight, bias, given, maps.shape)


def _only_first_varies(call: Call) -> bool:
    return bool(call.args) and list(call.sources) == [id(call.args[0])]


def _on_input(function: Callable[[Tensor], Tensor]) -> Function:
    return lambda maps, *args, **kwargs: function(maps)


def _fold(plan: _Plan) -> bool:
    folded = False
    for call in plan.calls:
        if call.function is not functional.batch_norm or not _only_first_varies(call):
            continue
        source = call.sole_use_of(call.args[0])
        given = call.arguments(**_BATCH_NORM_DEFAULTS)
        if source is None or source.position not in plan.convolutions or given["training"]:
            continue
        layer = plan.convolutions[source.position]
        scale = (given["running_var"].double() + given["eps"]).rsqrt() * _or(given["weight"], 1)
        bias = (_or(layer.bias, 0) - given["running_mean"].double()) * scale + _or(given["bias"], 0)
        weight = layer.weight * scale.float().view(-1, 1, 1, 1)
        plan.convolutions[source.position] = replace(layer, weight=weight, bias=bias.float())
        plan.replacements[call.position] = _on_input(lambda maps: maps)
        folded = True
    return folded


def _or(value: Tensor | None, default: float) -> Tensor | float:
    return default if value is None else value


def _in_place(plan: _Plan) -> bool:
    before = len(plan.replacements)
    for call in plan.calls:
        if call.function in _RELUS and not call.kwargs.get("inplace"):
            if call.args and _may_overwrite(call, call.args[0]):
                plan.replacements[call.position] = _on_input(torch.relu_)
        elif call.function in _ADDITIONS and len(call.args) == len(call.sources) == 2:
            spare = [side for side in (0, 1) if _may_overwrite(call, call.args[side])]
            if spare and not call.kwargs:
                plan.replacements[call.position] = partial(_add_into, spare[0])
    return len(plan.replacements) > before


def _may_overwrite(call: Call, argument: Tensor) -> bool:
    source = call.sole_use_of(argument)
    return (
        source is not None
        and source.function in _OVERWRITABLE
        and (argument.shape, argument.dtype) == (call.result.shape, call.result.dtype)
    )


def _add_into(side: int, *terms: Tensor) -> Tensor:
    return terms[side].add_(terms[1 - side])


def _channels_last(plan: _Plan) -> bool:
    # On a GPU this layout pays only with tensor cores, which full float32 does not use.
    if not plan.convolutions or not all(c.weight.is_cpu for c in plan.convolutions.values()):
        return False
    if _writes_through_a_view(plan.calls):
        return False
    for position, layer in plan.convolutions.items():
        weight = layer.weight.to(memory_format=torch.channels_last)
        plan.convolutions[position] = replace(layer, weight=weight, layout=torch.channels_last)
    for call in plan.calls:
        if call.function is Tensor.view and not isinstance(call.args[-1], torch.dtype):
            plan.replacements[call.position] = Tensor.reshape
        elif stride := _subsampling(call):
            # The gradient of a slice comes back channels-first, and slows all that follows.
            pool = partial(functional.avg_pool2d, kernel_size=1, stride=stride)
            plan.replacements[call.position] = _on_input(pool)
    return True


def _writes_through_a_view(calls: list[Call]) -> bool:
    """In another layout a view may become a copy, which a later change in place would miss."""
    viewed: set[int] = set()
    for call in calls:
        target = call.args[0] if call.name == "__setitem__" else call.result
        if not isinstance(target, Tensor) or target.layout != torch.strided:
            continue
        memory = target.untyped_storage().data_ptr()
        if call.name in _MAY_COPY or _subsampling(call):
            viewed.add(memory)
        elif memory in viewed and (
            _IN_PLACE_NAME.fullmatch(call.name)
            or call.kwargs.get("inplace")
            or "out" in call.kwargs
        ):
            return True
    return False


def _subsampling(call: Call) -> list[int] | None:
    """The strides of `maps[:, :, ::a, ::b]`."""
    if call.name != "__getitem__" or call.args[0].ndim != 4 or not call.result.is_floating_point():
        return None
    index = call.args[1]
    if not isinstance(index, tuple) or not all(
        isinstance(axis, slice) and axis.start is None and axis.stop is None for axis in index
    ):
        return None
    steps = [axis.step or 1 for axis in index]
    return steps[2:] if len(steps) == 4 and steps[:2] == [1, 1] and max(steps) > 1 else None


def _winograd(plan: _Plan) -> bool:
    # In a flat region direct sums tie exactly, and a maximum then sends its gradient to the first.
    # Winograd's rounding would break such ties elsewhere, and so change ODIN's step.
    last_maximum = max((call.position for call in plan.calls if "max" in call.name), default=-1)
    suited = {
        position: layer
        for position, layer in plan.convolutions.items()
        if position > last_maximum and layer.layout is not None and _suits_winograd(layer)
    }
    kernel = native_kernel() if suited else None
    if kernel is None:
        return False
    room = _WINOGRAD_WEIGHTS
    for position, layer in suited.items():
        if layer.weight.numel() <= room:
            room -= layer.weight.numel()
            plan.replacements[position] = _on_input(Winograd.of(kernel, layer.weight, layer.bias))
            del plan.convolutions[position]
    return room < _WINOGRAD_WEIGHTS


def _suits_winograd(layer: _Convolution) -> bool:
    plain = all(value in (1, (1, 1), [1, 1], "same") for value in layer.options.values())
    return plain and pays_off(layer.weight.shape, layer.maps)
