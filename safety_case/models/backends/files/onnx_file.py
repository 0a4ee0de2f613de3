"""The backend for an ONNX file."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor

from safety_case.case.sections.models import Model
from safety_case.errors import InputError, MeasurementError
from safety_case.models.backends.files.base import FileBackend, Outputs
from safety_case.models.backends.files.contents import ModelFile
from safety_case.models.backends.files.input_form import InputForm
from safety_case.models.backends.files.onnx_graph import LINEAR, Graph, attribute
from safety_case.models.backends.files.onnx_runtime import Session, provider_device
from safety_case.models.precision import one_thread
from safety_case.supervisors.protocol import Head

_INPUT_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
}
_ROUNDING, _HALF_ROUNDING = 1e-4, 5e-3


class OnnxFile(FileBackend):
    _tried_images = 16

    def __init__(
        self, file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
    ) -> None:
        super().__init__(file, spec, device)
        self._graph = graph = Graph(file.onnx(), str(file.path))
        self._tf32, self.computes_on = tf32, provider_device(device, any_device=any_device)
        # As it is, first: what ONNX Runtime says of the file matters more than what we cannot find.
        self._untouched: Session | None = self._session(graph.model)
        self.runtime, self.form = self._untouched.runtime, form_of(graph, str(file.path))
        kinds = {tensor.data_type for tensor in graph.model.graph.initializer}
        self.has_halves = TensorProto.FLOAT16 in kinds
        self.is_quantised = graph.has("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
        self._output = graph.output(
            spec.output, logits=spec.output_kind == "logits", maps=spec.task == "segmentation"
        )
        self._layer = graph.last_linear(self._output)
        features = spec.features and graph.named("features", spec.features)
        features = features or (self._layer and graph.features_of(self._layer))
        self._taps = [graph.tap(name) for name in (self._output, features) if name]
        """The outputs, and the features if there are any, as tensors that can be read."""
        self._sessions: list[tuple[Session, Sequence[str]]] = []
        self._lacking["gradients"] = (
            "ONNX Runtime computes no gradients. Give ODIN `epsilon: 0`, or choose another "
            "supervisor"
        )

    def passing(self) -> AbstractContextManager[None]:
        return one_thread() if self.device.type == "cpu" else super().passing()

    def move(self, device: torch.device) -> None:
        self.device, self.computes_on = device, provider_device(device, any_device=False)
        self._sessions = [self._reading(taps) for _, taps in self._sessions]

    def private_copy(self) -> Self:
        return self

    def network(self, *, features: bool) -> Any:
        """The model with two outputs at most: the class outputs, and the features."""
        return self._graph.giving(self._taps[: 1 + features], own=False)

    def raw_outputs(self, fed: Tensor) -> Outputs:
        given = {self._graph.input.name: fed.detach().cpu().numpy()}
        found = [one for session, taps in self._sessions for one in session.run(given, taps)]
        outputs, *features = (torch.from_numpy(one).to(self.device) for one in found)
        return outputs, features[0] if features else None

    def _explore(self, probe: Tensor) -> Head | None:
        """Reading an inner tensor can stop a fusion, and in int8 that changes the results."""
        shares = torch.linspace(0, 1, self._tried_images // len(probe) + 1)[:-1]
        images = torch.cat([torch.lerp(probe, probe.roll(1, 0), float(share)) for share in shares])
        fed = [self.form.fed(one) for one in torch.split(images, self.form.batch or len(probe))]
        batches = [{self._graph.input.name: one.cpu().numpy()} for one in fed]
        own = [one.name for one in self._graph.model.graph.output]
        untouched, self._untouched = self._untouched or self._session(self._graph.model), None
        due = [untouched.run(batch, own) for batch in batches]
        share = _HALF_ROUNDING if self.has_halves else _ROUNDING

        def harmless(reading: tuple[Session, Sequence[str]]) -> bool:
            self._sessions = [reading]
            found = (reading[0].run(batch, own) for batch in batches)
            pairs = (zip(*both, strict=True) for both in zip(found, due, strict=True))
            return all(_alike(one, other, share) for pair in pairs for one, other in pair)

        if not harmless(self._reading(self._taps)):
            if not harmless(self._reading(self._taps[:1])):
                raise MeasurementError(
                    f"Reading `{self._output}` changes the file's own outputs. Export the network "
                    "with its logits as an output, or add `output_kind: probabilities`."
                )
            # From a pass of their own, then.
            self._sessions.append(self._reading(self._taps[1:]))
        return None if self._layer is None else self._linear_parts(self._layer)

    def _linear_parts(self, layer: Any) -> Head | None:
        graph, (weight_at, bias_at) = self._graph, LINEAR[layer.op_type]
        if layer.op_type in ("MatMulInteger", "ConvInteger"):
            return None
        by_column = "Conv" not in layer.op_type and not attribute(layer, "transB", 0)
        names = [graph.real(layer.input[weight_at], axis=int(by_column))]
        names += map(graph.real, graph.added_after(layer, self._output))
        if bias_at is not None and (bias := [*layer.input, *[""] * bias_at][bias_at]):
            names.append(graph.add("Cast", [bias], to=TensorProto.FLOAT))
            if layer.op_type.startswith("Q"):
                step = graph.add("Mul", [layer.input[1], layer.input[4]])
                names[-1] = graph.add("Mul", [names[-1], step])
        constants = Session(graph.giving(names, own=False), torch.device("cpu"), "", tf32=False)
        weight, *biases = (torch.tensor(one) for one in constants.run({}, names))
        weight = weight.T if by_column and weight.ndim == 2 else weight.flatten(1)
        if any(one.numel() not in (1, len(weight)) for one in biases):
            return None
        bias = sum((one.flatten() for one in biases), torch.zeros(len(weight)))
        return Head(weight.contiguous(), bias)

    def _reading(self, taps: Sequence[str]) -> tuple[Session, Sequence[str]]:
        return self._session(self._graph.giving(taps, own=True)), taps

    def _session(self, model: Any) -> Session:
        return Session(model, self.computes_on, str(self._path), tf32=self._tf32)


def form_of(graph: Graph, subject: str) -> InputForm:
    kind = graph.input.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim)
    if len(shape) not in (0, 4) or kind.elem_type not in _INPUT_TYPES:
        raise InputError(
            f"{subject}: its input is {helper.printable_value_info(graph.input)}. Export the "
            "network to take a batch of images: four axes, of floats or bytes."
        )
    # Dynamic quantisation takes its scale from the whole batch.
    most = 1 if graph.has("DynamicQuantizeLinear") else None
    return InputForm(shape or (None,) * 4, _INPUT_TYPES[kind.elem_type], most)


def _alike(one: Any, other: Any, share: float) -> bool:
    if isinstance(one, np.ndarray) and one.dtype.kind == "f":
        allowed = share * float(np.abs(np.nan_to_num(other, posinf=0, neginf=0)).max(initial=0))
        return np.allclose(one, other, rtol=0, atol=allowed, equal_nan=True)
    return bool(np.array_equal(one, other))
