"""Runs an ONNX file in ONNX Runtime, with the options that a bare session has."""

import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper
from torch import Tensor

from safety_case.case import Model
from safety_case.errors import InputError, MeasurementError
from safety_case.models import rounding
from safety_case.models.identity import ModelFile
from safety_case.models.precision import one_thread
from safety_case.models.runtimes.base import FileRuntime, InputForm, Interior, Raw
from safety_case.models.runtimes.onnx_graph import LINEAR, Graph, attribute
from safety_case.supervisors import Head

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_SILENT = 4
_MOST_BYTES = 2_000_000_000


def provider_device(device: torch.device, *, any_device: bool) -> torch.device:
    """Where a session runs. Only a run that asked for no device may be given another."""
    if device.type == "mps":
        raise InputError("An ONNX file cannot run on `mps`. Choose the device `cpu`.")
    if device.type == "cpu" or _CUDA in onnxruntime.get_available_providers():
        return device
    if any_device:
        return torch.device("cpu")
    raise InputError(
        f"The device `{device}` was asked for, but this ONNX Runtime has no {_CUDA}. Install "
        "onnxruntime-gpu in its place, or choose `cpu`."
    )


@contextmanager
def _loadable(model: Any) -> Iterator[bytes | str]:
    """The model's bytes, or the path of a copy where it is beyond Protobuf's limit of 2 GB."""
    if sum(len(one.raw_data) for one in model.graph.initializer) < _MOST_BYTES:
        yield model.SerializeToString()
        return
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model.onnx"))
        onnx.save_model(copy.deepcopy(model), path, save_as_external_data=True)
        yield path


class Session:
    def __init__(self, model: Any, device: torch.device, subject: str, *, tf32: bool) -> None:
        """`subject` names the model in errors."""
        provider, settings = _CPU, {}
        if device.type == "cuda":
            provider = _CUDA
            settings = {"use_tf32": str(int(tf32)), "cudnn_conv_algo_search": "HEURISTIC"}
        named = (f", {key} {value}" for key, value in settings.items())
        self.description = (
            f"ONNX Runtime {onnxruntime.__version__}, {provider}, all graph optimisations"
            + "".join(named)
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _SILENT
        # Between runs its threads would otherwise keep the cores from torch's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if device.type == "cuda":
            settings["device_id"] = str(device.index or 0)
        try:
            with _loadable(model) as content:
                self._session = onnxruntime.InferenceSession(
                    content, options, [(provider, settings)]
                )
            self._session.disable_fallback()
        except Exception as error:
            cause = str(error).rpartition(" : ")[2].strip().rstrip(".")
            raise InputError(
                f"{subject}: ONNX Runtime {onnxruntime.__version__} cannot load it: {cause}. If an "
                "operator or opset is unknown, export it with standard ones, or run it on its "
                "target and give the results as `scores`."
            ) from error
        if self._session.get_providers()[0] != provider:
            raise InputError(
                f"{subject}: ONNX Runtime could not start its {provider}. Check its CUDA and cuDNN "
                "libraries, or choose the device `cpu`."
            )

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        found: list[NDArray[Any]] = self._session.run(outputs, inputs)
        return found


_INPUT_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
}
_TRIED_IMAGES, _TRIED_PIXELS = 16, 1 << 20


class OnnxFile(FileRuntime):
    """It returns the file's own outputs, until `look_inside` has found the logits in its graph."""

    features_advice = "; name their tensor with `features` in the model's section"
    no_gradients = (
        "ONNX Runtime computes no gradients. Give ODIN `epsilon: 0`, or choose another supervisor"
    )

    def __init__(
        self, file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
    ) -> None:
        super().__init__(file, spec, tf32=tf32)
        self._graph = graph = Graph(file.onnx(), str(file.path))
        quantised = graph.has("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
        self.computes_on = torch.device("cpu")
        if not (any_device and quantised):
            self.computes_on = provider_device(device, any_device=any_device)
        self._own = [one.name for one in graph.model.graph.output]
        self._taps: list[str] = []
        """The logits, and the features if there are any, as tensors that can be read."""
        # As it is, first: what ONNX Runtime says of the file matters more than what we cannot find.
        self._sessions = [self._reading([])]
        self.form = form_of(graph, str(file.path))
        has_halves = any(x.data_type == TensorProto.FLOAT16 for x in graph.model.graph.initializer)
        dtype = torch.float16 if has_halves else torch.float32
        self._note_arithmetic(self._sessions[0][0].description, dtype, quantised=quantised)

    def passing(self) -> AbstractContextManager[None]:
        return one_thread() if self.device.type == "cpu" else super().passing()

    def move(self, device: torch.device) -> None:
        self.computes_on = provider_device(device, any_device=False)
        self._sessions = [self._reading(taps) for _, taps in self._sessions]

    def private_copy(self) -> Self:
        return self

    def network(self, *, features: bool) -> Any:
        """The model with two outputs at most: the logits, and the features."""
        return self._graph.giving(self._taps[: 1 + features], own=False)

    def run_fed(self, fed: Tensor) -> Raw:
        given = {self._graph.input.name: fed.detach().cpu().numpy()}
        arrays = (
            x for session, taps in self._sessions for x in session.run(given, taps or self._own)
        )
        found = [torch.from_numpy(one).to(self.device) for one in arrays]
        if self._taps:
            return self.as_raw(*found)
        return Raw(found[0] if len(found) == 1 else dict(zip(self._own, found, strict=True)))

    def as_raw(self, logits: Tensor, features: Tensor | None = None) -> Raw:
        """The tapped tensors, under the name by which a readout will look for them."""
        return Raw({self._spec.output or "logits": logits}, features)

    def look_inside(self, probe: Tensor, axes: int) -> Interior:
        graph, spec = self._graph, self._spec
        self._output = graph.output(spec.output, logits=spec.output_kind == "logits", maps=axes > 2)
        layer = graph.last_linear(self._output)
        features = spec.features and graph.named("features", spec.features)
        features = features or (layer and graph.features_of(layer))
        self._taps = [graph.tap(name) for name in (self._output, features) if name]
        self._open_taps(probe)
        return self._interior(probe, layer and self._linear_parts(layer))

    def _open_taps(self, probe: Tensor) -> None:
        """Reading an inner tensor can stop a fusion, and in int8 that changes the results."""
        blends = min(_TRIED_IMAGES, _TRIED_PIXELS // probe[0, 0].numel()) // len(probe)
        shares = torch.linspace(0, 1, max(blends, 1) + 1)[:-1]
        images = torch.cat([torch.lerp(probe, probe.roll(1, 0), float(share)) for share in shares])
        fed = [self.form.fed(one) for one in torch.split(images, self.form.batch or len(probe))]
        batches = [{self._graph.input.name: one.cpu().numpy()} for one in fed]

        def own_outputs() -> list[NDArray[Any]]:
            return [one for batch in batches for one in self._sessions[0][0].run(batch, self._own)]

        due, share = own_outputs(), max(self.rounding, rounding.TRIAL)
        # If both cannot be read in one pass, the features get a pass of their own.
        for together in (2, 1):
            self._sessions = [self._reading(self._taps[:together])]
            if all(_alike(*pair, share) for pair in zip(own_outputs(), due, strict=True)):
                if self._taps[together:]:
                    self._sessions.append(self._reading(self._taps[together:]))
                return
        raise MeasurementError(
            f"Reading `{self._output}` changes the file's own outputs. Export the network "
            "with its logits as an output, or add `output_kind: probabilities`."
        )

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
        """A session that gives these tensors too. Without any, it runs the file untouched."""
        model = self._graph.giving(taps, own=True) if taps else self._graph.model
        return Session(model, self.computes_on, str(self._path), tf32=self.tf32), taps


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
