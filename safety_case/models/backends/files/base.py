"""What the backends for model files share: batches in the file's form, and a trial of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from safety_case.case.sections.models import Model
from safety_case.errors import MeasurementError
from safety_case.models.backends.files.contents import ModelFile
from safety_case.models.backends.files.input_form import InputForm
from safety_case.models.backends.module import inspection
from safety_case.models.backends.module.returned import as_rows, logits_key
from safety_case.models.backends.output_kinds import FROM_LOGITS, as_logits
from safety_case.models.backends.protocol import Rewrite, counted, unheard
from safety_case.models.devices import with_float64
from safety_case.supervisors.protocol import Head, Need

Outputs = tuple[Tensor, Tensor | None]

# How far a layer's output may lie from its formula, as a share of the largest.
_ROUNDING, _COARSE_ROUNDING = 1e-3, 0.05


class FileBackend(ABC):
    runtime: str | None
    form: InputForm
    has_halves = is_quantised = False

    def __init__(self, file: ModelFile, spec: Model, device: torch.device) -> None:
        self.weights_digest: str | None = file.identity
        self.external: Mapping[str, str] = file.external
        self.on_pass: Callable[[int], None] = unheard
        self.computes_on, self.device = device, with_float64(device)
        self.classes = 0
        self._path, self.spec = file.path, spec
        self._lacking: dict[Need, str] = {}
        self._head: Head | None = None

    @abstractmethod
    def raw_outputs(self, fed: Tensor) -> Outputs:
        """The outputs and features of one batch in the file's form."""

    @abstractmethod
    def _explore(self, probe: Tensor) -> Head | None:
        """Find the outputs and features. Gives the last linear layer, if there is one."""

    @abstractmethod
    def private_copy(self) -> "FileBackend": ...

    @abstractmethod
    def move(self, device: torch.device) -> None: ...

    @property
    def is_coarse(self) -> bool:
        """Whether it computes in fewer bits than float32 has."""
        return self.has_halves or self.is_quantised

    def passing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def code(self) -> set[type]:
        return set()

    def condition(self) -> object:
        return None

    def current_digest(self) -> str | None:
        return self.weights_digest

    def rewritten(self, samples: Sequence[Tensor]) -> Rewrite:
        return Rewrite(self, (), "")

    def lacks(self, need: Need) -> str | None:
        return self._lacking.get(need)

    def head(self) -> Head:
        if self._head is None:
            raise MeasurementError(f"The final linear layer is needed, but {self.lacks('head')}.")
        return Head(self._head.weight.clone(), self._head.bias.clone())

    def __call__(self, images: Tensor) -> Tensor:
        return self.run(images)[0]

    def run(self, images: Tensor) -> Outputs:
        given, features = self._in_batches(counted(images, self.on_pass))
        return as_logits(given, self.spec.output_kind), features

    def taken(self, outputs: Outputs, images: int) -> Outputs:
        """A row for each of the images, in float32."""
        given, features = outputs
        if self.form.shape[0]:
            given, features = given[:images], None if features is None else features[:images]
        if features is None or "features" in self._lacking:
            return as_rows(given).float(), None
        return as_rows(given).float(), inspection.as_features(features.float())

    def inspect(self, sample: Tensor) -> None:
        probe, kind = inspection.probe_images(sample), self.spec.output_kind
        self.form.require(self.spec.input, probe)
        with torch.no_grad(), inspection.blaming_network(probe):
            head = self._explore(probe)
            fed = self.form.fed(probe[: self.form.batch])
            given, features = self.raw_outputs(fed)
            logits_key({"": given}, images=len(fed), named=None)
            if features is None or len(features) != len(fed) or features.ndim not in (2, 4):
                if self.spec.features is not None:
                    raise MeasurementError(
                        f"`features: {self.spec.features}` is neither a vector nor a feature map "
                        "for each image. Name a tensor that is."
                    )
                cause = "the file has no final linear layer, whose input would be the features"
                self._lacking.setdefault("features", cause)
            given, features = self._in_batches(probe)
            if (
                self.spec.output is None
                and features is not None
                and inspection.identical(given, features)
            ):
                raise MeasurementError(
                    "The only output that could be the logits is the input of the last linear "
                    "layer. Export the network with its logits as an output."
                )
            self.classes = given.shape[1]
            inspection.require_kind(given, kind, {}, 0.1 if self.is_coarse else _ROUNDING)
            inspection.refuse_unsteady(self, probe, as_logits(given, kind))
            if head and features is not None and self._gives(head, features, given, torch.sigmoid):
                raise MeasurementError(
                    "The network ends in a sigmoid, so its outputs are not logits, and supervisors "
                    "would misread them. Give the network without the final sigmoid."
                )
            if head and features is not None and self._gives(head, features, given):
                self._head = head
            else:
                self._lacking["head"] = "the outputs are not a linear layer of the features"

    def _gives(
        self,
        head: Head,
        features: Tensor,
        given: Tensor,
        then: Callable[[Tensor], Tensor] | None = None,
    ) -> bool:
        if head.weight.shape != (given.shape[1], features.shape[1]):
            return False
        weight, bias = head.weight.to(given), head.bias.to(given)
        due = (then or FROM_LOGITS[self.spec.output_kind])(features @ weight.T + bias)
        if self.is_coarse and then is None:
            # Quantised outputs saturate.
            due = due.clamp(given.min(), given.max())
        share = _COARSE_ROUNDING if self.is_coarse else _ROUNDING
        return bool((due - given).abs().max() <= share * given.abs().max())

    def _in_batches(self, images: Tensor) -> Outputs:
        size = self.form.batch
        batches = [images] if size is None else torch.split(images, size)
        parts = [self.taken(self.raw_outputs(self.form.fed(one)), one.shape[0]) for one in batches]
        if len(parts) == 1:
            return parts[0]
        features = [found for _, found in parts if found is not None]
        return torch.cat([given for given, _ in parts]), torch.cat(features) if features else None
