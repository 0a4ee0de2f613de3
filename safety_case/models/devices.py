"""Turns the name of a device into devices that exist."""

import re

import torch

from safety_case.errors import InputError

_CHOICES = "Choose `auto`, `cpu`, `cuda`, `cuda:1` or a list such as `cuda:0,cuda:1`."


def resolve_devices(name: str) -> tuple[torch.device, ...]:
    """`auto` takes every GPU, else the CPU; `cuda` every GPU. A named device never falls back."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    parts = [part.strip().lower() for part in name.split(",")]
    if parts == ["cpu"] or (parts == ["auto"] and not gpus):
        return (torch.device("cpu"),)

    if parts in (["auto"], ["cuda"]):
        indices = list(range(max(gpus, 1)))
    elif all(re.fullmatch(r"cuda:[0-9]{1,3}", part) for part in parts):
        indices = list(dict.fromkeys(int(part.removeprefix("cuda:")) for part in parts))
    else:
        raise InputError(f"`{name}` is not a device. {_CHOICES}")

    if not gpus:
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"The device `{name}` was asked for, but torch {torch.__version__} {cause}. "
            "Choose `cpu` or `auto`, or run where there is a GPU."
        )
    if max(indices) >= gpus:
        raise InputError(
            f"The device `cuda:{max(indices)}` was asked for, but torch finds {gpus} GPU(s), "
            f"the last of them `cuda:{gpus - 1}`."
        )
    return tuple(torch.device("cuda", index) for index in indices)


def describe(device: torch.device) -> str:
    """The device as the evidence names it: `cpu` or `cuda (NVIDIA H100)`."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def holds_values(tensor: torch.Tensor) -> bool:
    """False for meta and fake tensors, which have only a shape and a place."""
    return tensor.untyped_storage().device.type != "meta"
