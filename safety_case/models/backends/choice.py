"""Picks the backend for a model's task and form."""

import torch
from torch import nn

from safety_case.case.sections.models import Model
from safety_case.errors import InputError
from safety_case.models.backends.files.base import FileBackend
from safety_case.models.backends.files.contents import ModelFile, require_onnx
from safety_case.models.backends.files.torch_file import TorchFile
from safety_case.models.backends.module.network import Network
from safety_case.models.backends.scenes.modules import DetectorModule, SegmenterModule


def module_backend(module: nn.Module, spec: Model, device: torch.device) -> Network:
    kinds = {"segmentation": SegmenterModule, "detection": DetectorModule}
    return kinds.get(spec.task, Network).of(module, spec, device)


def file_backend(
    file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
) -> FileBackend:
    """With `any_device`, ONNX Runtime may take the CPU where it has no provider for `device`."""
    if file.format != "onnx":
        if spec.task != "classification":
            raise InputError(
                f"{file.path}: for {spec.task}, a `file` must be ONNX. Export it so, or give the "
                "network as `factory`."
            )
        return TorchFile(file, spec, device)
    require_onnx(f"{file.path}: an ONNX file", "onnxruntime")
    from safety_case.models.backends.files.onnx_file import OnnxFile
    from safety_case.models.backends.scenes.onnx_files import DetectorFile, SegmenterFile

    if spec.task == "detection":
        return DetectorFile(file, spec, device, any_device=any_device, tf32=tf32)
    kind = SegmenterFile if spec.task == "segmentation" else OnnxFile
    return kind(file, spec, device, any_device=any_device, tf32=tf32)
