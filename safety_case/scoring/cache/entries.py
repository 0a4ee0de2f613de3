"""Results on disk, under keys made from their inputs' content."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from filelock import FileLock
from torch import Tensor

from safety_case.errors import SafetyCaseError
from safety_case.scoring.faults import Halt
from safety_case.version import __version__

_CHECKSUM_BYTES = 32


class NotCached(Halt):
    """A look into the cache found that there is work to do."""


@dataclass(frozen=True, eq=False)
class Entry:
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)

    def encode(self) -> bytes:
        """JSON, a line break, then safetensors: nothing in the cache is ever unpickled."""
        tensors = {name: value.contiguous().clone() for name, value in self.tensors.items()}
        return json.dumps(self.facts).encode() + b"\n" + safetensors.torch.save(tensors)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


@cache
def tool_key() -> str:
    """The versions of torch and of this tool, and the source too: a checkout keeps its number."""
    package = Path(__file__).resolve().parents[1]
    digest = hashlib.sha256()
    for stage in ("metrics", "models", "supervisors", "scoring"):
        folder = package / stage
        for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.c")]):
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return key_of(__version__, str(torch.__version__), digest.hexdigest())


class Shelf:
    """Keeps nothing: for tables of logits, which cost less to score than to look up."""

    def get(self, key: str) -> Entry | None:
        return None

    def put(self, key: str, entry: Entry) -> None:
        pass


class Folder(Shelf):
    """The entries of one network, a file each. With `look_only`, a miss raises `NotCached`."""

    def __init__(self, cache: Path, key: str, *, look_only: bool = False) -> None:
        self.path = cache / "scores" / key[:32]
        self._cache = cache
        self._key = key
        self._look_only = look_only

    def get(self, key: str) -> Entry | None:
        """None for an entry that is missing or damaged; the next `put` replaces it."""
        try:
            content = (self.path / key[:32]).read_bytes()
        except OSError:
            content = b""
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, payload):
            if self._look_only:
                raise NotCached
            return None
        facts, _, tensors = payload.partition(b"\n")
        return Entry(safetensors.torch.load(tensors), json.loads(facts))

    def put(self, key: str, entry: Entry) -> None:
        payload = entry.encode()
        scratch = self.path / f"{uuid.uuid4().hex}.partial"
        # No fsync: it would cost more than most entries do, and the checksum finds a lost write.
        with _writing(self._cache):
            try:
                scratch.write_bytes(self._checksum(key, payload) + payload)
                scratch.replace(self.path / key[:32])
            finally:
                scratch.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other run that works here. The system frees a killed run's lock."""
        if self._look_only:
            yield
            return
        lock = FileLock(self.path / "lock")
        with _writing(self._cache):
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            for leftover in self.path.glob("*.partial"):
                with suppress(OSError):
                    leftover.unlink()
            yield
        finally:
            lock.release()

    def _checksum(self, key: str, payload: bytes) -> bytes:
        # Over the keys too, so that a whole entry under the wrong name counts as damaged.
        digest = hashlib.sha256((self._key + key).encode())
        digest.update(payload)
        return digest.digest()


def make_cache(cache: Path) -> None:
    """Create the folder, marked so that git and backups pass it by. One in use is left as it is."""
    with _writing(cache):
        cache.mkdir(parents=True, exist_ok=True)
        if not any(cache.iterdir()):
            (cache / ".gitignore").write_text("*\n")
            (cache / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")


@contextmanager
def _writing(cache: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SafetyCaseError(
            f"{cache}: the cache cannot be written ({error.strerror or error}). Make room there or"
            " name another folder with --safety-cache. The next run keeps the finished work."
        ) from error
