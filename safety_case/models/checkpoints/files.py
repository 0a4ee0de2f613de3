"""Reads checkpoint files without running anything that they hold."""

import zipfile
from pathlib import Path
from typing import Literal

import safetensors

from safety_case.errors import InputError, os_errors
from safety_case.models.checkpoints.unpickling import unpickle

_DAMAGED = "If a training run is still writing it, wait; otherwise copy or save it again."


def read_file(path: Path, *, tensors: bool = True) -> object:
    """All that a checkpoint holds, on the CPU. Without `tensors`, only its small fields count."""
    with os_errors(InputError, f"{path}: cannot be read"):
        form = _form(path)
        if form == "safetensors":
            return _read_safetensors(path, tensors=tensors)
        if form == "zip":
            _check_archive(path, contents=tensors)
        try:
            return unpickle(path, mappable=form == "zip", tensors=tensors)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise _damaged(path, str(error).partition("\n")[0] or type(error).__name__) from error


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


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: is damaged or was not written to its end ({cause}). {_DAMAGED}")
