"""Identifies a model without running it: by its code, the files that it reads, or its own file.

A `ModelFile` is read with its external data, so that the bytes that are digested are those run.
"""

import hashlib
import importlib.util
import io
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from safety_case.case import BUILT_IN_MODELS, Case, source_digest
from safety_case.errors import CaseError, InputError, os_errors
from safety_case.files import digest_of, file_digest
from safety_case.limits import SizeLimit

_DAMAGED = "is cut off or damaged. Copy it again; in a Git checkout, run `git lfs pull`."
_EXTERNAL = 1


def code_digest(case: Case, model: str) -> str:
    """The digest of the factory and `decode` with all that they import, or empty without either."""
    factory, decode = case.models[model].factory, case.models[model].decode
    if decode is not None:
        return digest_of([source_digest(case, one) for one in (factory, decode) if one])
    if factory is None:
        return ""
    if factory not in BUILT_IN_MODELS:
        return source_digest(case, factory)
    return digest_of(factory, file_digest(Path(__file__).with_name("architectures.py")))


def dependency_digests(
    case: Case, owner: str, section: Literal["models", "supervisors"] = "models"
) -> dict[str, str]:
    """The SHA-256 of each file under the owner's `depends_on`, by its path from the case file."""
    digests = {}
    for pattern in getattr(case, section)[owner].depends_on:
        matches = [one for path in case.glob(pattern) for one in (path, *sorted(path.rglob("*")))]
        files = [path for path in matches if path.is_file() and "__pycache__" not in path.parts]
        if not files:
            raise CaseError(
                f"{case.place(section, owner, 'depends_on')}: `{pattern}` matches no file "
                f"(looked for {case.path(pattern)}). Paths are relative to the case file."
            )
        beside = case.file.resolve().parent
        for file in files:
            name = file.relative_to(beside) if file.is_relative_to(beside) else file
            digests[name.as_posix()] = file_digest(file)
    return digests


def supervisor_dependencies(case: Case) -> dict[str, dict[str, str]]:
    """The digests of each supervisor's files."""
    return {name: dependency_digests(case, name, "supervisors") for name in case.supervisors}


def model_digest(weights: str | None, dependencies: Mapping[str, str]) -> str | None:
    """What a model is known by: its weights, and the files that it reads."""
    parts = [*filter(None, [weights]), *dependencies.values()]
    if len(parts) < 2:
        return next(iter(parts), None)
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def check_model_size(path: Path) -> None:
    """Refuses a checkpoint or a model file that is too large, before any of it is read."""
    (SizeLimit.ONNX_FILE if path.suffix.lower() == ".onnx" else SizeLimit.MODEL).check_file(path)


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        check_model_size(path)
        with os_errors(InputError, f"{path}: cannot be read"):
            self.content = path.read_bytes()
        self.digest = hashlib.sha256(self.content).hexdigest()

    @cached_property
    def format(self) -> Literal["onnx", "export", "torchscript"]:
        """By content, since `.pt` may be any of three things."""
        if self.content.startswith(b"PK"):
            try:
                entries = zipfile.ZipFile(io.BytesIO(self.content)).infolist()
            except zipfile.BadZipFile as error:
                raise InputError(f"{self.path}: {_DAMAGED}") from error
            SizeLimit.MODEL.check(self.path, sum(entry.file_size for entry in entries))
            names = {entry.filename.rpartition("/")[2] for entry in entries}
            if names & {"archive_format", "serialized_exported_program.json"}:
                return "export"
            if "constants.pkl" in names:
                return "torchscript"
        elif self.path.suffix.lower() == ".onnx" or self.content.startswith(b"\x08"):
            return "onnx"
        raise InputError(
            f"{self.path}: is no ONNX, `torch.export` or TorchScript file. If it holds weights "
            "alone, list it under `checkpoints`, beside a `factory`."
        )

    @cached_property
    def external(self) -> dict[str, str]:
        """The SHA-256 of each file of external data, by its path from the model file."""
        # An artifact may be of any format, and a file without the word has no external data.
        if b"location" not in self.content or not self.content.startswith(b"\x08"):
            return {}
        return {name: hashlib.sha256(data).hexdigest() for name, data in self._parsed[1].items()}

    @property
    def identity(self) -> str:
        """The file's own digest, unless it has external data."""
        return str(model_digest(self.digest, self.external))

    def onnx(self) -> Any:
        """The ONNX model, with all its data inside."""
        return self._parsed[0]

    @cached_property
    def _parsed(self) -> tuple[Any, dict[str, bytes]]:
        require_onnx(f"{self.path}: an ONNX file")
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load_model_from_string(self.content)
        except DecodeError as error:
            raise InputError(f"{self.path}: {_DAMAGED}") from error
        if not (model.graph.output and model.opset_import):
            raise InputError(f"{self.path}: {_DAMAGED}")
        files: dict[str, bytes] = {}
        for tensor in (one for one in _tensors(model) if one.data_location == _EXTERNAL):
            where = {entry.key: entry.value for entry in tensor.external_data}
            if (name := where.get("location", "")) not in files:
                files[name] = self._beside(name, sum(map(len, files.values())))
            start = int(where.get("offset", 0))
            end = start + int(where["length"]) if "length" in where else len(files[name])
            if end > len(files[name]):
                raise InputError(f"{self.path.parent / name}: {_DAMAGED}")
            tensor.raw_data = files[name][start:end]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return model, dict(sorted(files.items()))

    def _beside(self, name: str, held: int) -> bytes:
        """Reads a file of external data. `held` is the size of those before it."""
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise InputError(f"{self.path}: its external data `{name}` lies outside its folder.")
        fault = f"{self.path}: its external data `{name}` cannot be read"
        with os_errors(InputError, fault, "Keep it beside the file, under that name."):
            file = self.path.parent / name
            SizeLimit.MODEL.check(self.path, len(self.content) + held + file.stat().st_size)
            return file.read_bytes()


def require_onnx(subject: str, *more: str) -> None:
    for package in ("onnx", *more):
        if importlib.util.find_spec(package) is None:
            raise InputError(
                f"{subject} needs the package {package}. Install safety-case with its `onnx` "
                'extra, as in `pip install ".[onnx]"`.'
            )


def _tensors(message: Any) -> Iterator[Any]:
    """Wherever they are: initializers, attributes, subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)
