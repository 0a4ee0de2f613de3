"""Turns the name of a device into devices that exist, and tells what each can do."""

import ctypes
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from safety_case.errors import InputError

_CHOICES = "Choose `auto`, `cpu`, `cuda`, `cuda:1`, a list such as `cuda:0,cuda:1`, or `mps`."
_VECTOR_FLAGS = r"\b(?:avx\w*|amx\w*|asimd\w*|i8mm|sve\w*)"
_LEAST_FREE = 1 << 28
_LARGEST_KEPT = 31 << 20


def resolve_devices(name: str) -> tuple[torch.device, ...]:
    """`auto` takes every GPU, else the CPU; `cuda` every GPU. A named device never falls back."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    parts = [part.strip().lower() for part in name.split(",")]
    if parts == ["cpu"] or (parts == ["auto"] and not gpus):
        return (torch.device("cpu"),)
    if parts in (["mps"], ["mps:0"]):
        if not torch.backends.mps.is_available():
            raise InputError(
                f"The device `mps` was asked for, but torch {torch.__version__} finds no Apple "
                "GPU. Choose `cpu` or `auto`."
            )
        return (torch.device("mps", 0),)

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


def usable(devices: Sequence[torch.device], name: str) -> Iterator[torch.device]:
    """The devices that other programs have left free. One that is named by its number must be."""
    name, faults = name.strip().lower(), []
    for device in devices:
        if (fault := _fault(device, 1 if ":" in name else _LEAST_FREE)) is None:
            yield device
            continue
        faults.append(f"`{device}` cannot be used: {fault}.")
        if ":" in name or (name != "auto" and len(faults) == len(devices)):
            raise InputError(f"{' '.join(faults)} Wait until it is free, or choose another device.")
        print(f"{faults[-1]} The run goes on without it.", file=sys.stderr)
    if len(faults) == len(devices):
        yield torch.device("cpu")


def first_usable(name: str) -> torch.device:
    return next(usable(resolve_devices(name), name))


def _fault(device: torch.device, least: int) -> str | None:
    """Why a GPU cannot be used, if it cannot. What torch holds in reserve counts as free."""
    if device.type != "cuda":
        return None
    try:
        reserve = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + reserve
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return f"only {free >> 20} MiB of it are free" if free < least else None


def with_float64(device: torch.device) -> torch.device:
    """Where scores are computed for a network on this device. Apple's GPUs have no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def device_name(device: torch.device) -> str:
    """The device as the evidence names it: `cpu` or `cuda (NVIDIA H100)`."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def holds_values(tensor: torch.Tensor) -> bool:
    """False for meta and fake tensors, which have only a shape and a place."""
    return tensor.untyped_storage().device.type != "meta"


def instruction_sets() -> str:
    """The processor's vector instructions, as far as the system tells, else its name."""
    info = Path("/proc/cpuinfo")
    flags = re.findall(_VECTOR_FLAGS, info.read_text()) if info.exists() else ()
    return " ".join(sorted(set(flags))) or platform.processor() or platform.machine()


def keep_freed_memory() -> None:
    """Has glibc reuse a batch's memory, which saves a small network a tenth of its time.

    It gives memory back after each batch, until it has seen a larger block freed.
    """
    torch.empty(_LARGEST_KEPT, dtype=torch.uint8, device="cpu")


def return_freed_memory() -> None:
    """Has glibc give back the gaps that frames leave, which it fails to reuse for the next."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
