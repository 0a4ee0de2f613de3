"""Picks the backend for a model file."""

import torch

from safety_case.case.sections.models import Model
from safety_case.models.backends.files.base import FileBackend
from safety_case.models.backends.files.contents import ModelFile, require_onnx
from safety_case.models.backends.files.torch_file import TorchFile


def file_backend(
    file: ModelFile, spec: Model, device: torch.device, *, any_device: bool, tf32: bool
) -> FileBackend:
    """With `any_device`, ONNX Runtime may take the CPU where it has no provider for `device`."""
    if file.format != "onnx":
        return TorchFile(file, spec, device)
    require_onnx(f"{file.path}: an ONNX file", "onnxruntime")
    from safety_case.models.backends.files.onnx_file import OnnxFile

    return OnnxFile(file, spec, device, any_device=any_device, tf32=tf32)
