"""Stores `Evidence`, the scores of every sample, as `scores.json` and `scores.npz`.

`scores.json` is the record itself, except that three kinds of value are references:

| Value | Is kept | Reference |
|---|---|---|
| An array | In `scores.npz` | Its key there |
| A `SampleSet` | In the list `sample_sets` of `scores.json` | Its position there |
| `bytes`, such as an exported guard | In a file of its own | The file's name |
"""

import hashlib
import io
import json
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.bundle import layout, strict_json
from safety_case.bundle.strict_json import Json, Links, from_json, to_json
from safety_case.data import SampleSet, texts
from safety_case.errors import BundleError, os_errors
from safety_case.files import digest_of, json_pieces, replacing, write_whole
from safety_case.limits import SizeLimit
from safety_case.scoring import Evidence

Arrays = dict[str, NDArray[Any]]
"""The content of `scores.npz`."""

_JSON_TEXT = "S1"
"""The type of a stored array that holds the characters of a JSON list of text."""


def save_evidence(evidence: Evidence, folder: Path, guard: str = layout.UNRELEASED_GUARD) -> Arrays:
    """Writes the evidence into `folder`, and returns its arrays as they are stored.

    Equal evidence gives equal bytes. `guard` is the file name for the exported guard.
    """
    store = _Store(guard)
    described = {"sample_sets": store.sets, **to_json(evidence, store.links)}
    with writing_to(folder):
        with replacing(folder / layout.ARRAYS) as scratch:
            _write_arrays(scratch, store.arrays)
        for name, content in store.files.items():
            write_whole(folder / name, content)
        write_whole(folder / layout.SCORES, strict_json.dump(described))
    return store.arrays


def load_evidence(
    folder: Path, saved: Arrays | None = None, stored_format: int = layout.FORMAT
) -> Evidence:
    """Reads evidence back. Its arrays are read-only, since one may stand in several places.

    `saved` is what `save_evidence` has just returned, and spares a second copy in memory.
    """
    place = str(folder / layout.SCORES)
    described = strict_json.parse(layout.read_member(folder, layout.SCORES), place)
    arrays = saved or _read_arrays(layout.member(folder, layout.ARRAYS))
    sets: list[SampleSet] = []

    def array(key: Json, _: str) -> NDArray[Any]:
        if not isinstance(key, str) or key not in arrays:
            raise BundleError(f"{place}: names the array {key!r}, which {layout.ARRAYS} lacks.")
        return arrays[key]

    def sample_set(number: Json, _: str) -> SampleSet:
        if type(number) is not int or not 0 <= number < len(sets):
            raise BundleError(f"{place}: names the sample set {number!r}, which it lacks.")
        return sets[number]

    def file(stated: Json, field: str) -> bytes:
        # The field decides, so that no edit can have another file checked in the guard's place.
        guard = layout.UNRELEASED_GUARD if stated == layout.UNRELEASED_GUARD else layout.GUARD
        return layout.read_member(folder, layout.file_of_field(field, guard))

    links: Links = {np.ndarray: array, SampleSet: sample_set, bytes: file}
    listed = described.get("sample_sets")
    for one in listed if isinstance(listed, list) else ():
        sets.append(from_json(SampleSet, one, place, stored_format, links))
    return from_json(Evidence, described, place, stored_format, links)


def writing_to(folder: Path) -> AbstractContextManager[None]:
    """Turns a failed write within the block into a `BundleError` that says what to do."""
    way_out = "Free some space, or choose another folder with `--safety-output=DIR`."
    return os_errors(BundleError, f"{folder}: the evidence cannot be written", way_out)


class _Store:
    """Collects the values that `scores.json` refers to. Equal arrays and sets are kept once."""

    def __init__(self, guard: str) -> None:
        self.arrays: Arrays = {}
        self.sets: list[Json] = []
        self.files: dict[str, bytes] = {}
        self.links: Links = {np.ndarray: self._array, SampleSet: self._set, bytes: self._file}
        self._guard = guard
        self._keys: dict[object, str] = {}

    def _array(self, values: NDArray[Any], _: str) -> str:
        if values.dtype.kind in "OT":
            values = values.astype(object, copy=False).view()
            digest = digest_of(values)
        else:
            values = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("<")).view()
            digest = hashlib.sha256(values.reshape(-1).view(np.uint8).data).hexdigest()
        values.setflags(write=False)
        key = self._keys.setdefault((values.dtype.str, values.shape, digest), f"a{len(self._keys)}")
        self.arrays.setdefault(key, values)
        return key

    def _set(self, samples: SampleSet, _: str) -> int:
        described = to_json(samples, self.links)
        if described not in self.sets:
            self.sets.append(described)
        return self.sets.index(described)

    def _file(self, content: bytes, field: str) -> str:
        name = layout.file_of_field(field, self._guard)
        self.files[name] = content
        return name


def _write_arrays(path: Path, arrays: Arrays) -> None:
    """Writes what `numpy.savez` would, but with the same bytes on every day and system."""
    with zipfile.ZipFile(path, "w") as archive:
        for key, values in arrays.items():
            if values.dtype == object:
                # NumPy would pickle it, or pad every row to the longest.
                text = io.BytesIO()
                text.writelines(json_pieces(values))
                values = np.frombuffer(text.getbuffer(), _JSON_TEXT)
                del text
            entry = zipfile.ZipInfo(f"{key}.npy")
            entry.create_system = 3
            # Scores hardly shrink, and they are most of the bytes.
            if values.dtype.kind != "f":
                entry.compress_type = zipfile.ZIP_DEFLATED
            # Public only from Python 3.13, which keeps this name too.
            entry._compresslevel = 1  # type: ignore[attr-defined]
            entry.file_size = values.nbytes
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def _read_arrays(path: Path) -> Arrays:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            SizeLimit.BUNDLE_FILE.check(path, unpacked, BundleError)
            for name in archive.namelist():
                with archive.open(name) as stream:
                    values = np.lib.format.read_array(stream, allow_pickle=False)
                if values.dtype == _JSON_TEXT:
                    values = texts(json.loads(values.tobytes()))
                values.setflags(write=False)
                arrays[name.removesuffix(".npy")] = values
    except BundleError:
        raise
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise BundleError(f"{path}: is not an archive of plain NumPy arrays: {error}") from error
    return arrays
