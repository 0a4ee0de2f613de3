"""Digests of code by its content, wherever it is installed. A version number can stay the same."""

import functools
import inspect
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from safety_case.case.records import Case
from safety_case.case.usercode.imports import (
    Imports,
    importable,
    is_installed,
    is_reserved,
    resolve,
)
from safety_case.files import digest_of, file_digest, file_stamp


def source_digest(case: Case, reference: str, classes: Iterable[type] = ()) -> str:
    """Of the named code with all that it imports, and of the files that define the classes.

    An installed package counts whole. Folders do not count, so a project may be moved.
    """
    imports = resolve(case, reference)[2] if ":" in reference else Imports()
    files, whole = set(imports.files), imports.installed
    for kind in classes:
        # Cache keys hold torch's version, and this tool's digest.
        if not is_reserved(package := kind.__module__.partition(".")[0]):
            # Not through `sys.modules`, where another project's module may have taken the name.
            methods = map(inspect.unwrap, filter(inspect.isfunction, vars(kind).values()))
            own = {Path(one.__code__.co_filename) for one in filter(inspect.isfunction, methods)}
            files |= own
            if any(map(is_installed, own)) and (spec := importable(package)):
                whole[package] = spec
    files.update(file for spec in whole.values() for file in _files_of(spec))
    contents = (f"{x.name} {_digest(x, file_stamp(x))}" for x in files if x.is_file())
    return digest_of(reference.replace("\\", "/").rpartition("/")[2], sorted(contents))


def _files_of(spec: ModuleSpec) -> Iterator[Path]:
    yield from [Path(spec.origin)] if spec.origin else ()
    for folder in spec.submodule_search_locations or ():
        yield from Path(folder).rglob("*.py")


@functools.lru_cache(maxsize=50_000)
def _digest(file: Path, stamp: object) -> str:
    return file_digest(file)
