"""The backend for an `nn.Module`: its logits, its features and its final linear layer."""

import copy
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from safety_case.case.sections.models import Model, OutputKind
from safety_case.errors import MeasurementError, suggestion
from safety_case.models.backends.module import inspection
from safety_case.models.backends.module.copying import module_digest, private_module
from safety_case.models.backends.module.returned import as_rows, logits_key, named_outputs
from safety_case.models.backends.output_kinds import FROM_LOGITS, as_logits
from safety_case.models.backends.protocol import Rewrite, counted, unheard
from safety_case.models.devices import holds_values, with_float64
from safety_case.supervisors.protocol import Head, Need

_NOT_INSPECTED = "the network has not been inspected"


@dataclass
class Tap:
    """The inputs of some layers during one pass, in the order of their last calls."""

    layers: Collection[str | None]
    copies: bool
    seen: dict[str, Tensor] = field(default_factory=dict)


# By thread, so that one network can serve several at once.
_PASS = threading.local()


def _note_input(name: str, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
    tap: Tap | None = getattr(_PASS, "tap", None)
    if tap is not None and name in tap.layers and inputs and isinstance(inputs[0], Tensor):
        tap.seen.pop(name, None)
        tap.seen[name] = inputs[0].clone() if tap.copies else inputs[0]


class Network(nn.Module):
    """A private copy of `module`: in eval mode, in float32, without parameter gradients."""

    def __init__(
        self,
        module: nn.Module,
        *,
        features: str | None = None,
        output: str | None = None,
        output_kind: OutputKind = "logits",
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__()
        self.module = private_module(module, device)
        self.module.eval()
        for parameter in self.module.parameters():
            parameter.requires_grad = False
        self.training = False

        self.weights_digest = module_digest(module)
        self.runtime: str | None = None
        self.external: Mapping[str, str] = {}
        self.on_pass: Callable[[int], None] = unheard
        self.channels_last = False
        self.classes = 0
        self.no_features: str | None = _NOT_INSPECTED
        self.no_head: str | None = _NOT_INSPECTED
        self.feature_layer: str | None = None
        """The module whose input is the feature vector."""
        self.output = output
        """The key of the logits among the outputs."""
        self.output_kind = output_kind
        self.changes_input = False
        self._named_features = features
        self._head_layer: str | None = None
        self._tapped: set[str] = set()
        self.computes_on = torch.device(device)
        self.device = with_float64(self.computes_on)

    @classmethod
    def of(cls, module: nn.Module, spec: Model, device: torch.device) -> Self:
        output, kind = spec.output, spec.output_kind
        return cls(module, features=spec.features, output=output, output_kind=kind, device=device)

    def passing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def move(self, device: torch.device) -> None:
        self.module = private_module(self.module, device)
        self.computes_on, self.device = device, with_float64(device)

    def code(self) -> set[type]:
        return {base for part in self.module.modules() for base in type(part).__mro__}

    def lacks(self, need: Need) -> str | None:
        return {"features": self.no_features, "head": self.no_head}.get(need)

    def private_copy(self) -> Self:
        twin = copy.copy(self)
        twin._modules = {"module": private_module(self.module, self.computes_on)}
        return twin

    def condition(self) -> object:
        weights = [(one._version, one.data_ptr()) for one in self.module.parameters()]
        return weights, [part.training for part in self.module.modules()]

    def current_digest(self) -> str | None:
        return module_digest(self.module)

    def rewritten(self, samples: Sequence[Tensor]) -> Rewrite:
        from safety_case.models.backends.module.fusion import rewritten

        return rewritten(self, samples)

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, whatever a parent module is switched to."""
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self._logits(self._pass(images, self._feature_tap()), images.shape[0])

    def run(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits and features of normalised images, from one pass."""
        tap = self._feature_tap()
        logits = self._logits(self._pass(images, tap), images.shape[0])
        if self.feature_layer is None:
            return logits, None
        if self.feature_layer not in tap.seen:
            raise MeasurementError(
                f"The network did not call `{self.feature_layer}` for these images, so they have "
                "no features. Name a layer that every image passes with `features`."
            )
        return logits, inspection.as_features(tap.seen[self.feature_layer])

    def head(self) -> Head:
        if self._head_layer is None:
            raise MeasurementError(f"The final linear layer is needed, but {self.no_head}.")
        parts = inspection.linear_parts(self.module.get_submodule(self._head_layer))
        return Head(*(part.clone() for part in parts))

    def inspect(self, sample: Tensor) -> None:
        """Try the network on a few real, normalised images, and refuse what cannot be scored."""
        probe = inspection.probe_images(sample)
        linear, named = self._tap_layers()
        gpus = [probe.device] if probe.is_cuda and holds_values(probe) else []
        with torch.no_grad(), torch.random.fork_rng(gpus), inspection.blaming_network(probe):
            tap, given = Tap(self._tapped, copies=True), probe.to(self.computes_on, copy=True)
            outputs, given = self._pass(given, tap), given.to(probe.device)
            self.changes_input |= holds_values(probe) and not inspection.identical(given, probe)
            calls = {
                name: (linear[name], seen) for name, seen in tap.seen.items() if name in linear
            }
            derived = inspection.derived_outputs(outputs, calls)
            self.output = logits_key(outputs, images=len(probe), named=self.output, derived=derived)
            given = as_rows(outputs[self.output]).float()
            logits = as_logits(given, self.output_kind)
            self.classes = logits.shape[1]
            if holds_values(logits):
                inspection.require_kind(given, self.output_kind, calls)
                inspection.refuse_unsteady(self.forward, probe, logits)
            final = inspection.final_layer(given, calls, FROM_LOGITS[self.output_kind])
            self._find_features(named, tap.seen, final, len(probe))

    def _tap_layers(self) -> tuple[dict[str, nn.Module], str | None]:
        """The linear layers and the one that the case names. A pass can then note their inputs."""
        layers = dict(self.module.named_modules())
        linear = {name: layer for name, layer in layers.items() if inspection.is_linear(layer)}
        named = self._named_layer(layers)
        for name in {*linear, *filter(None, [named])} - self._tapped:
            layers[name].register_forward_pre_hook(partial(_note_input, name))
            self._tapped.add(name)
        return linear, named

    def _feature_tap(self) -> Tap:
        # A named layer, unlike a linear one, may work in place.
        return Tap((self.feature_layer,), copies=self.feature_layer != self._head_layer)

    def _pass(self, images: Tensor, tap: Tap) -> dict[str, Tensor]:
        images = counted(images, self.on_pass)
        if self.channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        apart = self.computes_on != self.device
        fed = images.to(self.computes_on) if apart else images
        outer, _PASS.tap = getattr(_PASS, "tap", None), tap
        try:
            outputs = named_outputs(self.module(fed.clone() if self.changes_input else fed))
        finally:
            _PASS.tap = outer
        if apart:
            for tensors in (outputs, tap.seen):
                tensors.update({name: one.to(self.device) for name, one in tensors.items()})
        return outputs

    def _logits(self, outputs: dict[str, Tensor], images: int) -> Tensor:
        given = as_rows(outputs[logits_key(outputs, images=images, named=self.output)])
        return as_logits(given.float(), self.output_kind)

    def _named_layer(self, layers: dict[str, nn.Module]) -> str | None:
        name = self._named_features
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
        return name

    def _find_features(
        self, named: str | None, seen: dict[str, Tensor], final: str | None, images: int
    ) -> None:
        if named is not None:
            inspection.require_features(named, seen.get(named), images)
        self.feature_layer = final if named is None else named
        self._head_layer, self.no_features, self.no_head = final, None, None
        if final is None:
            self.no_head = "the logits are not the output of a linear layer of the network"
            if named is None:
                self.no_features = (
                    f"{self.no_head}; name the module whose input is the feature vector with "
                    "`features` in the model's section"
                )
        elif named is not None and not inspection.identical(
            inspection.as_features(seen[named]), inspection.as_features(seen[final])
        ):
            self._head_layer = None
            self.no_head = (
                f"the features are the input of `{named}`, not of the final linear layer `{final}`"
            )
