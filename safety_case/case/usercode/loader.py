"""Loads the user's factories, transforms and supervisors, from the source as it is now."""

import importlib
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from safety_case.case.parsing.paths import shown
from safety_case.case.records import Case
from safety_case.case.usercode import imports as finding
from safety_case.case.usercode.imports import Imports, is_reserved, locate, resolve
from safety_case.errors import InputError, suggestion


def load_object(case: Case, reference: str) -> Any:
    """What `file.py:name` or `package.module:name` names, from the source as it is now."""
    with _LOCK:
        module, attribute, imports = resolve(case, reference)
        try:
            found: Any = _MODULES.load(module, imports, case.reading)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{case.place_of(reference)}: `{reference}` cannot be imported: "
                f"{_describe(error, imports)}"
            ) from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise InputError(
                f"{case.place_of(reference)}: `{reference.rpartition(':')[0]}` has no `{name}`."
                + suggestion(name, public)
            )
        found = getattr(found, name)
    return found


class _FreshLoader(SourceFileLoader):
    """Ignores `__pycache__`, which misses an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _ProjectModules:
    """Loads whatever source the user's code imports, at any time, and forgets it for a new run."""

    def __init__(self) -> None:
        self.names: dict[str, Path | None] = {}
        """Each with its file, or None where `sys.path` decides, which that code may change."""
        self.folders: Sequence[Path] = ()
        self._files: dict[Path, bytes] = {}
        self._reading: object = None

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if file := self.names.get(name):
            return _spec(name, file)
        callers = (type(at.f_globals.get("__loader__")) for at, _ in traceback.walk_stack(None))
        if is_reserved(name.split(".")[0]) or not (name in self.names or _FreshLoader in callers):
            return None
        spec = PathFinder.find_spec(name, path) if path else finding.importable(name)
        if spec is None or not (file := finding.place_of(spec)) or not finding.is_source(file):
            return None
        self.names[name] = None
        return _spec(name, file) if spec.origin else spec

    def load(self, name: str, imports: Imports, reading: object) -> ModuleType:
        if self not in sys.meta_path:
            sys.meta_path[:] = [self, *sys.meta_path, _ComputedNames()]
        changed = any(self._files.get(file, new) != new for file, new in imports.files.items())
        changed |= any((self.names.get(key) or new) != new for key, new in imports.sources.items())
        # A module may have opened a model or a setting as it was imported, in an earlier run.
        if changed or reading != self._reading:
            # All of them, since an unchanged module may hold objects from a changed one.
            self._forget(list(self.names))
        for key, file in imports.sources.items():
            self.names[key] = None if key.partition(".")[0] in imports.elsewhere else file
        self._files |= imports.files
        self._reading, self.folders, namesakes = reading, imports.folders, _set_aside(imports)
        try:
            return importlib.import_module(name)
        finally:
            self._forget([ours for ours in self.names if ours.partition(".")[0] in namesakes])
            sys.modules.update(namesakes)

    def _forget(self, names: list[str]) -> None:
        for name in names:
            sys.modules.pop(name, None)
            del self.names[name]


class _ComputedNames:
    """The last resort, for a module of the project whose name no source spells out."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or (file := locate(name, _MODULES.folders)) is None:
            return None
        _MODULES.names[name] = None
        return _spec(name, file)


_LOCK = threading.RLock()
_MODULES = _ProjectModules()


def _spec(name: str, path: Path) -> ModuleSpec | None:
    if path.is_dir():
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        return spec
    return spec_from_file_location(name, path, loader=_FreshLoader(name, str(path)))


def _set_aside(imports: Imports) -> dict[str, ModuleType]:
    """Forget project modules that others imported, perhaps before an edit.

    Returns the unrelated modules of the same names, which their users must get back.
    """
    namesakes: dict[str, ModuleType] = {}
    for name, path in imports.sources.items():
        module = sys.modules.get(name)
        if module is None or (path.is_dir() and str(path) in getattr(module, "__path__", ())):
            continue
        if Path(getattr(module, "__file__", None) or "").resolve() != path.resolve():
            family = [x for x in sys.modules if x == name or x.startswith(f"{name}.")]
            namesakes |= {other: sys.modules.pop(other) for other in family}
        elif not isinstance(module.__loader__, _FreshLoader):
            del sys.modules[name]
    return namesakes


def _describe(error: BaseException, imports: Imports) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.msg} at {shown(Path(error.filename or ''))}:{error.lineno}."
    own = set(map(str, imports.files))
    frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename in own]
    where = f" at {shown(Path(frames[-1].filename))}:{frames[-1].lineno}" if frames else ""
    if isinstance(error, SystemExit):
        return f'it exits{where}. Put its script code under `if __name__ == "__main__":`.'
    return f"{type(error).__name__}{where}: {error}"
