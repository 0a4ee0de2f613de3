"""What runs a model: a factory's module, an ONNX file, or a torch file.

A `Runtime` knows nothing of tasks. It turns normalised images into whatever the network returns,
knows which weights it runs, and says how much of a difference is mere rounding. A task's `Readout`
makes sense of the outputs. For networks that give logits, it first asks the runtime to
`look_inside`, and then to `tap` the layer whose input is the features.
"""

import torch

from safety_case.case import Model
from safety_case.models.identity import ModelFile, require_onnx
from safety_case.models.runtimes.base import Raw as Raw, Runtime as Runtime
from safety_case.models.runtimes.module import ModuleRuntime as ModuleRuntime
from safety_case.models.runtimes.torch_file import TorchFile


def file_runtime(
    file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
) -> Runtime:
    """With `any_device`, the run named no device, and the file takes the CPU where that is safer.

    It is for a quantised file, whose kernels are a CPU's, and where ONNX Runtime has no GPU.
    """
    if file.format != "onnx":
        return TorchFile(file, spec, device, any_device=any_device, tf32=tf32)
    require_onnx(f"{file.path}: an ONNX file", "onnxruntime")
    from safety_case.models.runtimes.onnx_file import OnnxFile

    return OnnxFile(file, spec, device, any_device=any_device, tf32=tf32)
