"""Runs an ONNX model in ONNX Runtime, with the options that a bare session has."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnxruntime
import torch
from numpy.typing import NDArray

from safety_case.errors import InputError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_LARGEST = 2**31 - 1
_SILENT = 4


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


class Session:
    def __init__(self, model: Any, device: torch.device, subject: str, *, tf32: bool) -> None:
        provider, settings = _CPU, {}
        if device.type == "cuda":
            provider = _CUDA
            settings = {"use_tf32": str(int(tf32)), "cudnn_conv_algo_search": "HEURISTIC"}
        named = (f", {key} {value}" for key, value in settings.items())
        self.runtime = (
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
            content = model.SerializeToString()
            if len(content) > _LARGEST:
                raise ValueError("with its data it is larger than 2 GB")
            self._session = onnxruntime.InferenceSession(
                content, options, [(provider, settings)], enable_fallback=0
            )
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
