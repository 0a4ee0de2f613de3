"""Runs a `torch.export` or TorchScript file."""

import copy
import io
import re
import warnings
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from safety_case.case import Model
from safety_case.errors import InputError, blaming
from safety_case.models.identity import ModelFile
from safety_case.models.returned import tensors_in
from safety_case.models.runtimes.base import FileRuntime, InputForm, Interior, Raw
from safety_case.models.runtimes.copying import module_digest
from safety_case.supervisors import Head

_NO_LIMIT = 1 << 31


class _LastLinear(TorchDispatchMode):
    """Notes the last linear operation of a pass. These files have no layers to put hooks on."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.features: Tensor | None = None
        self.weight: Tensor | None = None
        self.bias: Tensor | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.overloadpacket.__name__
        if name == "addmm":
            self.features, self.weight, self.bias = args[1], args[2].T, args[0]
        elif name == "mm":
            self.features, self.weight, self.bias = args[0], args[1].T, None
        elif name in ("convolution", "_convolution") and args[1].shape[2:] == (1, 1):
            self.features, self.weight, self.bias = args[:3]
        elif name.startswith(("conv", "_conv", "linear", "bmm")):
            # An earlier layer has no final features.
            self.features = self.weight = self.bias = None
        return op(*args, **kwargs or {})


class TorchFile(FileRuntime):
    def __init__(
        self, file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
    ) -> None:
        super().__init__(file, spec, tf32=tf32)
        if spec.features is not None:
            raise InputError(
                f"{file.path}: its layers have no names, so `features` cannot be read. Remove it: "
                "the features are the input of the last linear layer."
            )
        self._file = file
        self.move(torch.device("cpu"))
        if device.type != "cpu" and not (any_device and self.is_quantised):
            self.move(device)
        kind = "torch.export" if file.format == "export" else "TorchScript"
        description = f"torch {torch.__version__}, from {kind}, not optimised"
        self._note_arithmetic(description, self.form.dtype, quantised=self.is_quantised)

    def move(self, device: torch.device) -> None:
        way_out = f"It may be damaged, or need another version of torch than {torch.__version__}."
        with (
            blaming(InputError, f"{self._path}: cannot be loaded:", way_out),
            warnings.catch_warnings(action="ignore"),
        ):
            load = self._exported if self._file.format == "export" else self._scripted
            self.module, self.form = load(io.BytesIO(self._file.content), device)
        for parameter in self.module.parameters():
            parameter.requires_grad = False
        self.computes_on = device

    def private_copy(self) -> Self:
        twin = copy.copy(self)
        twin.move(self.computes_on)
        return twin

    def condition(self) -> object:
        return [(one._version, one.data_ptr()) for one in self.module.parameters()]

    def current_digest(self) -> str | None:
        return module_digest(self.module)

    def run_fed(self, fed: Tensor) -> Raw:
        returned, seen = self._pass(fed)
        return Raw(returned, seen.features)

    def look_inside(self, probe: Tensor, axes: int) -> Interior:
        fed = self.form.fed(probe[: self.form.batch])
        try:
            with torch.enable_grad():
                leaf = fed.clone().requires_grad_()
                total = sum(one.sum() for one in tensors_in(self._pass(leaf)[0]))
                torch.autograd.grad(torch.as_tensor(total), leaf)
        except RuntimeError:
            self.no_gradients = "no gradient passes through the file's operations"
        seen = self._pass(fed)[1]
        if seen.weight is None:
            return self._interior(probe, None)
        weight = seen.weight.flatten(1).float()
        bias = weight.new_zeros(len(weight)) if seen.bias is None else seen.bias
        return self._interior(probe, Head(weight, bias))

    def _pass(self, fed: Tensor) -> tuple[Any, _LastLinear]:
        # TorchScript's optimiser would change the graph after the first few calls.
        with torch.jit.optimized_execution(False), _LastLinear() as seen:  # type: ignore[attr-defined]
            return self.module(fed.to(self.computes_on, copy=True)), seen

    def _exported(self, content: io.BytesIO, device: torch.device) -> tuple[nn.Module, InputForm]:
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(torch.export.load(content), device)
        names = program.graph_signature.user_inputs
        inputs = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        if len(names) != 1 or getattr(inputs[0], "ndim", 0) != 4:
            raise InputError(
                f"{self._path}: takes {', '.join(f'`{name}`' for name in names)}. Export the "
                "network with one input: a batch of images, with four axes."
            )
        shape, most = inputs[0].shape, None
        if not isinstance(shape[0], int):
            most = int(min(program.range_constraints[shape[0].node.expr].upper, _NO_LIMIT))
        fixed = tuple(length if isinstance(length, int) else None for length in shape)
        form = InputForm(fixed, inputs[0].dtype, None if most == _NO_LIMIT else most)
        return program.module(), form

    def _scripted(self, content: io.BytesIO, device: torch.device) -> tuple[nn.Module, InputForm]:
        module = torch.jit.load(content, map_location=device).eval()  # type: ignore[no-untyped-call]
        inputs = [one for one in module.forward.schema.arguments[1:] if not one.has_default_value()]
        if len(inputs) != 1:
            raise InputError(
                f"{self._path}: takes {len(inputs)} inputs. Save the network with one: a batch of "
                "images."
            )
        # Freezing turns the weights into constants.
        graph = module.inlined_graph
        constants = (node.output().toIValue() for node in graph.findAllNodes("prim::Constant"))
        weights = [*module.parameters(), *(x for x in constants if getattr(x, "ndim", 0) > 1)]
        dtype = next((one.dtype for one in weights if one.is_floating_point()), torch.float32)
        # Dynamic quantisation takes its scale from the whole batch.
        self.is_quantised = "quantized::" in str(graph)
        dynamic = re.search(r"quantized::\w+_dynamic", str(graph))
        return module, InputForm(dtype=dtype, most=1 if dynamic else None)
