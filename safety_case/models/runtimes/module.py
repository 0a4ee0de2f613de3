"""Runs an `nn.Module`, and reads the inputs of its layers through hooks."""

import copy
import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from safety_case.errors import MeasurementError, suggestion
from safety_case.models.devices import holds_values
from safety_case.models.returned import named_outputs
from safety_case.models.runtimes.base import Interior, Raw, Runtime
from safety_case.models.runtimes.copying import module_digest, parts_of, private_module
from safety_case.supervisors import Head


@dataclass
class _Tap:
    """Collects the inputs of some layers during one pass, in the order of their last calls."""

    layers: Collection[str | None]
    copies: bool
    seen: dict[str, Tensor] = field(default_factory=dict)


# By thread, so that one network can serve several at once.
_PASS = threading.local()


def _note_input(name: str, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
    tap: _Tap | None = getattr(_PASS, "tap", None)
    if tap is not None and name in tap.layers and inputs and isinstance(inputs[0], Tensor):
        tap.seen.pop(name, None)
        tap.seen[name] = inputs[0].clone() if tap.copies else inputs[0]


class ModuleRuntime(Runtime, nn.Module):
    """Holds a private copy of `module`: in eval mode, in float32, without parameter gradients."""

    features_advice = (
        "; name the module whose input they are with `features` in the model's section"
    )

    def __init__(
        self,
        module: nn.Module,
        device: torch.device,
        *,
        features: str | None = None,
        tf32: bool = False,
    ) -> None:
        """`features` names the layer whose input is the features."""
        nn.Module.__init__(self)
        Runtime.__init__(self, module_digest(module), tf32=tf32)
        self.module, self.computes_on = private_module(module, device), device
        self.module.eval()
        for parameter in self.module.parameters():
            parameter.requires_grad = False
        self.training = False
        self._named, self._changes_input = features, True
        self._tapped: str | None = None
        self._hooked: set[str] = set()

    def run(self, images: Tensor) -> Raw:
        # A layer that the case names may work in place. A linear one never does.
        tap = _Tap((self._tapped,), copies=self._named is not None)
        returned = self._pass(images.clone() if self._changes_input else images, tap)
        if self._tapped is not None and self._tapped not in tap.seen:
            raise MeasurementError(
                f"The network did not call `{self._tapped}` for these images, so they have "
                "no features. Name a layer that every image passes with `features`."
            )
        return Raw(returned, tap.seen.get(self._tapped or ""))

    def look_inside(self, probe: Tensor, axes: int) -> Interior:
        layers = dict(self.module.named_modules())
        self._require_named(layers)
        linear = {name for name, layer in layers.items() if _is_linear(layer)}
        for name in {*linear, *filter(None, [self._named])} - self._hooked:
            layers[name].register_forward_pre_hook(partial(_note_input, name))
            self._hooked.add(name)
        tap, given = _Tap(self._hooked, copies=True), probe.to(self.computes_on, copy=True)
        outputs = named_outputs(self._pass(given, tap))
        self._changes_input = holds_values(probe) and not torch.equal(given.to(probe.device), probe)
        heads = {name: _head_of(layers[name]) for name in tap.seen if name in linear}
        return Interior(outputs, tap.seen, heads, self._named)

    def tap(self, layer: str | None) -> None:
        self._tapped = layer

    def move(self, device: torch.device) -> None:
        self.module, self.computes_on = private_module(self.module, device), device

    def private_copy(self) -> Self:
        twin = copy.copy(self)
        twin._modules = {"module": private_module(self.module, self.computes_on)}
        return twin

    def code(self) -> set[type]:
        return {base for part in parts_of(self.module) for base in type(part).__mro__}

    def condition(self) -> object:
        weights = [(one._version, one.data_ptr()) for one in self.parameters()]
        return weights, [part.training for part in self.modules()]

    def current_digest(self) -> str | None:
        return module_digest(self.module)

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, whatever a parent module is switched to."""
        return self

    def _pass(self, images: Tensor, tap: _Tap) -> Any:
        images = self.counted(images).to(self.computes_on)
        if self.channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        outer, _PASS.tap = getattr(_PASS, "tap", None), tap
        try:
            return self.module(images)
        finally:
            _PASS.tap = outer

    def _require_named(self, layers: dict[str, nn.Module]) -> None:
        name = self._named
        if name is not None and (not name or name not in layers):
            raise MeasurementError(
                f"`features: {name}` is not a module of the network."
                + suggestion(name, filter(None, layers))
            )
        if name is not None and isinstance(layers[name], torch.jit.ScriptModule):
            raise MeasurementError(
                f"`features: {name}` cannot be read from a TorchScript module. Have the factory "
                "return the plain network."
            )


def _is_linear(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.kernel_size == (1, 1) and layer.groups == 1
    return isinstance(layer, nn.Linear)


def _head_of(layer: Any) -> Head:
    weight = layer.weight.detach().flatten(1)
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
    return Head(weight, bias)
