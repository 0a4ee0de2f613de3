"""The backends for a segmenter and a detector that are an ONNX file."""

from typing import Any, Self

import torch
from torch import Tensor

from safety_case.case.sections.models import Model
from safety_case.errors import MeasurementError
from safety_case.models.backends.files.base import FileBackend, Outputs
from safety_case.models.backends.files.contents import ModelFile
from safety_case.models.backends.files.onnx_file import OnnxFile, form_of
from safety_case.models.backends.files.onnx_graph import Graph
from safety_case.models.backends.files.onnx_runtime import Session, provider_device
from safety_case.models.backends.module import inspection
from safety_case.models.backends.protocol import counted
from safety_case.models.backends.scenes import class_maps
from safety_case.supervisors.protocol import Head


class SegmenterFile(OnnxFile):
    _is_last = False
    _tried_images = 1

    def taken(self, outputs: Outputs, images: int) -> Outputs:
        given, features = outputs
        given = given[:1].permute(0, 3, 1, 2) if self._is_last else given[:1]
        lacks = features is None or "features" in self._lacking
        return given.float(), None if features is None or lacks else features[:1].float()

    def inspect(self, sample: Tensor) -> None:
        probe = sample[:1]
        self.form.require(self.spec.input, probe)
        with torch.no_grad(), inspection.blaming_network(probe):
            self._explore(probe)
            given, features = self.raw_outputs(self.form.fed(probe))
            if not class_maps.is_class_map(given):
                raise MeasurementError(
                    f"`{self._output}` has the shape {list(given.shape)}, where a segmenter gives "
                    "a map for each class. Name the tensor that holds those with `output`."
                )
            self._is_last = class_maps.has_channels_last(given, probe)
            if features is None or features.ndim != 4:
                self._lacking["features"] = (
                    "the logits are not the output of a 1 x 1 convolution; name the feature map's "
                    "tensor with `features` in the model's section"
                )
            given = self.taken((given, features), 1)[0]
            class_maps.require_classes(
                given, self.spec.output_kind, 0.1 if self.is_coarse else 1e-3
            )
            class_maps.require_steady(lambda: [self(probe)])
        self.classes = given.shape[1]

    def _linear_parts(self, layer: Any) -> Head | None:
        return None


class DetectorFile(FileBackend):
    def __init__(
        self, file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
    ) -> None:
        super().__init__(file, spec, device)
        self._graph, self._tf32 = Graph(file.onnx(), str(file.path)), tf32
        self._open(provider_device(device, any_device=any_device))
        self.form = form_of(self._graph, str(file.path))

    def move(self, device: torch.device) -> None:
        self.device = device
        self._open(provider_device(device, any_device=False))

    def private_copy(self) -> Self:
        return self

    def inspect(self, sample: Tensor) -> None:
        self.form.require(self.spec.input, sample[:1])

    def raw(self, image: Tensor) -> Any:
        """Its one output, or all of them by name."""
        names = [one.name for one in self._graph.model.graph.output]
        fed = self.form.fed(counted(image, self.on_pass)).cpu().numpy()
        with inspection.blaming_network(image):
            found = map(torch.from_numpy, self._session.run({self._graph.input.name: fed}, names))
        outputs = [
            one[:1] if len(fed) > 1 and one.shape[:1] == (len(fed),) else one for one in found
        ]
        return outputs[0] if len(names) == 1 else dict(zip(names, outputs, strict=True))

    def raw_outputs(self, fed: Tensor) -> Outputs:
        raise MeasurementError("A detector has no logits for a whole image.")

    def _explore(self, probe: Tensor) -> Head | None:
        return None

    def _open(self, device: torch.device) -> None:
        self._session = Session(self._graph.model, device, str(self._path), tf32=self._tf32)
        self.computes_on, self.runtime = device, self._session.runtime
