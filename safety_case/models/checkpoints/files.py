"""Reads checkpoint files without running anything that they hold."""

import pickle
import re
import threading
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, Literal

import safetensors
import torch

from safety_case.errors import InputError, os_errors

_DAMAGED = "If a training run is still writing it, wait; otherwise copy or save it again."
_CONVERT = (
    "If you trust the file, convert it once where its code is installed: load it with "
    "`torch.load(FILE, weights_only=False)`, then save the network's weights alone with "
    "`torch.save(network.state_dict(), NEW_FILE)`."
)


class _Ignored:
    """Takes the place of a trainer's bookkeeping, which is then never built."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


# Trainers store these beside the weights. Each is swapped for an inert object, not allowed to run.
_STAND_INS: list[Any] = [
    *(
        (_Ignored, name)
        for name in (
            "argparse.Namespace",
            "pathlib.PosixPath",
            "pathlib.WindowsPath",
            "pathlib._local.PosixPath",
            "pathlib._local.WindowsPath",
            "numpy.dtype",
            "numpy.core.multiarray.scalar",
            "numpy._core.multiarray.scalar",
        )
    ),
    *(
        (OrderedDict, f"{module}.AttributeDict")
        for module in (
            "lightning.fabric.utilities.data",
            "lightning_fabric.utilities.data",
            "lightning.pytorch.utilities.parsing",
            "pytorch_lightning.utilities.parsing",
        )
    ),
]
# torch keeps its list of allowed names for the whole process.
_ALLOW_LIST = threading.Lock()


def read_file(path: Path, *, tensors: bool = True) -> object:
    """All that a checkpoint holds, on the CPU. Without `tensors`, only its small fields count."""
    with os_errors(InputError, f"{path}: cannot be read"):
        form = _form(path)
        if form == "safetensors":
            return _read_safetensors(path, tensors=tensors)
        if form == "zip":
            _check_archive(path, contents=tensors)
        return _unpickle(path, lazily=form == "zip" and not tensors)


def _form(path: Path) -> Literal["safetensors", "zip", "pickle"]:
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PK\x03\x04"):
        return "zip"
    if start[8:9] == b"{":
        return "safetensors"
    if start.startswith(b"\x80"):
        return "pickle"
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if len(start) < 9 or not any(start):
        raise InputError(f"{path}: is empty or was not written to its end. {_DAMAGED}")
    raise InputError(
        f"{path}: is neither a PyTorch nor a safetensors file. Save the weights with "
        "`torch.save(network.state_dict(), FILE)`, or narrow `checkpoints`."
    )


def _read_safetensors(path: Path, *, tensors: bool) -> dict[str, object]:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            if not tensors:
                return dict(file.metadata() or {})
            # Cloned, because a mapped file that is overwritten would change under the run.
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}
    except safetensors.SafetensorError as error:
        raise _damaged(path, error) from error


def _check_archive(path: Path, *, contents: bool) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            names = {entry.filename.rpartition("/")[2] for entry in entries}
            # torch.load ignores the checksums, and torch.save can be told to write none.
            summed = contents and all(
                entry.CRC for entry in entries if "data.pkl" in entry.filename
            )
            corrupt = archive.testzip() if summed else None
    except Exception as error:
        raise _damaged(path, error) from error
    if corrupt:
        raise InputError(f"{path}: is damaged: `{corrupt}` fails its checksum. {_DAMAGED}")
    if "constants.pkl" in names:
        raise InputError(
            f"{path}: is a TorchScript program, which holds code as well as weights. If you trust "
            "it, save `torch.jit.load(FILE).state_dict()` with `torch.save`."
        )
    if "data.pkl" not in names:
        raise InputError(
            f"{path}: is a zip archive but not a PyTorch checkpoint. Unpack it, or narrow "
            "`checkpoints`."
        )


def _unpickle(path: Path, *, lazily: bool) -> object:
    try:
        with (
            _ALLOW_LIST,
            torch.serialization.safe_globals(_STAND_INS),
            warnings.catch_warnings(action="ignore"),
        ):
            if lazily:
                return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            with path.open("rb") as stream:
                return torch.load(stream, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        holds = f"a pickled `{named[1]}`" if named else "pickled objects other than weights"
        raise InputError(
            f"{path}: holds {holds}, and unpickling that could run any code. {_CONVERT}"
        ) from error
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise _damaged(path, cause) from error


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: is damaged or was not written to its end ({cause}). {_DAMAGED}")
