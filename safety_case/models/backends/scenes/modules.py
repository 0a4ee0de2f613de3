"""The backends for a segmenter and a detector that are an `nn.Module`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from safety_case.errors import MeasurementError, suggestion
from safety_case.models.backends.module import inspection
from safety_case.models.backends.module.network import Network, Tap
from safety_case.models.backends.output_kinds import FROM_LOGITS, as_logits
from safety_case.models.backends.protocol import counted
from safety_case.models.backends.scenes import class_maps
from safety_case.phrases import quoted

_USUAL_KEYS = ("logits", "out")


class SegmenterModule(Network):
    """Its logits and features are maps, each at the size that the network gives them."""

    _is_last = False

    def run(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        tap = self._feature_tap()
        logits = self._logits(self._pass(images, tap), 1)
        return logits, tap.seen.get(self.feature_layer or "")

    def inspect(self, sample: Tensor) -> None:
        (linear, named), probe, self.changes_input = self._tap_layers(), sample[:1], True
        with torch.no_grad(), inspection.blaming_network(probe):
            tap = Tap(self._tapped, copies=True)
            outputs = self._pass(probe, tap)
            self.output = _key_of_logits(outputs, self.output)
            self._is_last = class_maps.has_channels_last(outputs[self.output], probe)
            given = self._given(outputs)
            class_maps.require_classes(given, self.output_kind)
            class_maps.require_steady(lambda: [self(probe)])
            calls = ((name, tap.seen[name]) for name in reversed(tap.seen) if name in linear)
            final = (name for name, seen in calls if self._gives(linear[name], seen, given))
            self.feature_layer = named or next(final, None)
        self.classes, self.no_features = given.shape[1], None
        if (seen := tap.seen.get(self.feature_layer or "")) is None or seen.ndim != 4:
            if named:
                raise MeasurementError(f"The input of `features: {named}` is no feature map.")
            self.no_features = (
                "the logits are not the output of a 1 x 1 convolution; name the module whose input "
                "is the feature map with `features` in the model's section"
            )

    def _logits(self, outputs: dict[str, Tensor], images: int) -> Tensor:
        return as_logits(self._given(outputs), self.output_kind)

    def _given(self, outputs: dict[str, Tensor]) -> Tensor:
        given = outputs[str(self.output)].float()
        return given.permute(0, 3, 1, 2) if self._is_last else given

    def _gives(self, layer: nn.Module, seen: Tensor, given: Tensor) -> bool:
        if not isinstance(layer, nn.Conv2d) or layer.out_channels != given.shape[1]:
            return False
        due = layer(seen.to(self.computes_on)).to(given)
        due = FROM_LOGITS[self.output_kind](class_maps.resized(due, given.shape[2:]))  # type: ignore[arg-type]
        # The network may enlarge in another way, so most pixels must agree, and only roughly.
        return bool((due - given).abs().median() <= 0.05 * given.std())


def _key_of_logits(outputs: Mapping[str, Tensor], named: str | None) -> str:
    maps = [key for key, tensor in outputs.items() if class_maps.is_class_map(tensor)]
    if named is not None and named not in maps:
        hint = suggestion(named, maps)
        raise MeasurementError(f"The network returns no maps under `output: {named}`.{hint}")
    likely = [named] if named else [key for key in maps if key in _USUAL_KEYS] or maps
    if len(likely) > 1:
        raise MeasurementError(
            f"The network returns several maps that could be its logits: {quoted(likely)}. Name "
            "the right one with `output` in the model's section."
        )
    if not likely or "masks_queries_logits" in likely:
        found = ", ".join(f"`{key}` {list(tensor.shape)}" for key, tensor in outputs.items())
        raise MeasurementError(
            f"The network returns {found or 'no tensor'}, where a segmenter gives logits as images "
            "x classes x height x width. Wrap it in a module that returns those."
        )
    return likely[0]


class DetectorModule(Network):
    def inspect(self, sample: Tensor) -> None:
        """What it returns is for `decode` to judge."""

    def raw(self, image: Tensor) -> Any:
        """What it returns for a batch of one."""
        with inspection.blaming_network(image):
            return self.module(counted(image, self.on_pass).to(self.computes_on, copy=True))
