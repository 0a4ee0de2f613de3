"""The results of network passes on disk, in a folder for each model and checkpoint."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock
from torch import Tensor

from safety_case.data.images.store import writing_cache

_CHECKSUM_BYTES = 32
_LOCK = "lock"


@dataclass(frozen=True, eq=False)
class Entry:
    values: Tensor
    """A row for each sample of a block."""
    facts: Mapping[str, Any]
    """Which run computed them, and how."""


class CheckpointCache:
    """A file for each entry: a checksum, JSON, then safetensors. Nothing is ever unpickled."""

    def __init__(self, cache: Path, model_key: str, weights_key: str) -> None:
        self._path = cache / "scores" / model_key[:32] / weights_key[:32]
        self._cache = cache
        self._key = model_key + weights_key

    def has(self, key: str) -> bool:
        return (self._path / key[:32]).is_file()

    def get(self, key: str) -> Entry | None:
        """None for an entry that is missing or damaged; the next `put` replaces it."""
        try:
            content = (self._path / key[:32]).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, payload):
            return None
        facts, _, tensors = payload.partition(b"\n")
        return Entry(safetensors.torch.load(tensors)["values"], json.loads(facts))

    def put(self, key: str, entry: Entry) -> None:
        tensors = safetensors.torch.save({"values": entry.values.contiguous()})
        payload = json.dumps(entry.facts).encode() + b"\n" + tensors
        scratch = self._path / f"{uuid.uuid4().hex}.partial"
        # No fsync: it would cost more than most entries do, and the checksum finds a lost write.
        with writing_cache(self._cache):
            try:
                scratch.write_bytes(self._checksum(key, payload) + payload)
                scratch.replace(self._path / key[:32])
            finally:
                scratch.unlink(missing_ok=True)

    def drop_model(self) -> None:
        """Remove the entries of every checkpoint of the model."""
        with writing_cache(self._cache):
            for file in self._path.parent.glob("*/*"):
                if file.name != _LOCK and not file.suffix:
                    file.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other run that works here. The system frees a killed run's lock."""
        lock = FileLock(self._path / _LOCK)
        with writing_cache(self._cache):
            self._path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            for leftover in self._path.glob("*.partial"):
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
