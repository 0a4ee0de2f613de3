"""Digests of code by its content, wherever it is installed. A version number can stay the same."""

import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from safety_case.case.records import Case
from safety_case.case.usercode.imports import Imports, importable, is_installed, resolve
from safety_case.files import digest_of, file_digest, file_stamp

# Cache keys hold the version of the first, and the digest of the last.
_KNOWN = frozenset({"torch", "safety_case", *sys.stdlib_module_names})


def source_digest(case: Case, reference: str, classes: Iterable[type] = ()) -> str:
    """Of the named code with all that it imports, and of the files that define the classes.

    An installed package counts whole. Folders do not count, so a project may be moved.
    """
    imports = resolve(case, reference)[2] if ":" in reference else Imports(())
    files, whole = {path for path, _ in imports.sources.values()}, imports.installed
    for kind in classes:
        package = kind.__module__.partition(".")[0]
        if package not in _KNOWN:
            # Not through `sys.modules`, where another project's module may have taken the name.
            methods = map(inspect.unwrap, filter(inspect.isfunction, vars(kind).values()))
            own = {Path(one.__code__.co_filename) for one in filter(inspect.isfunction, methods)}
            files |= own
            whole.update([package] if any(map(is_installed, own)) else ())
    files.update(file for package in whole - _KNOWN for file in _files_of(package))
    contents = (f"{x.name} {_digest(x, file_stamp(x))}" for x in files if x.is_file())
    return digest_of(reference.replace("\\", "/").rpartition("/")[2], sorted(contents))


def _files_of(package: str) -> Iterator[Path]:
    if spec := importable(package):
        yield from [Path(spec.origin)] if spec.origin else ()
        for folder in spec.submodule_search_locations or ():
            yield from Path(folder).rglob("*.py")


@functools.lru_cache(maxsize=50_000)
def _digest(file: Path, stamp: object) -> str:
    return file_digest(file)
