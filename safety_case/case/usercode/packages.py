"""Digests of code by its content, wherever it is installed. A version number can stay the same."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from safety_case.case.usercode.imports import importable, is_installed
from safety_case.files import file_digest, file_stamp

# Cache keys hold the version of the first, and the digest of the last.
_KNOWN = frozenset({"torch", "safety_case", *sys.stdlib_module_names})


def content_digest(classes: Iterable[type], packages: Iterable[str] = ()) -> str:
    """Of the files that define the classes, and of installed packages whole."""
    files, whole = set(), set(packages)
    for kind in classes:
        package = kind.__module__.partition(".")[0]
        if package not in _KNOWN:
            # Not through `sys.modules`, where another project's module may have taken the name.
            methods = (
                inspect.unwrap(one) for one in vars(kind).values() if inspect.isfunction(one)
            )
            own = {Path(one.__code__.co_filename) for one in filter(inspect.isfunction, methods)}
            files |= own
            whole.update([package] if any(map(is_installed, own)) else ())
    files.update(file for package in whole - _KNOWN for file in _files_of(package))
    lines = sorted(
        f"{file.name} {_digest(file, file_stamp(file))}" for file in files if file.is_file()
    )
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()


def _files_of(package: str) -> Iterator[Path]:
    if spec := importable(package):
        yield from [Path(spec.origin)] if spec.origin else ()
        for folder in spec.submodule_search_locations or ():
            yield from Path(folder).rglob("*.py")


@functools.lru_cache(maxsize=50_000)
def _digest(file: Path, stamp: object) -> str:
    return file_digest(file)
