"""Loads the user's factories, transforms and supervisors, and says when their source changed."""

import hashlib
import importlib
import re
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from safety_case.case.parsing.paths import shown
from safety_case.case.records import Case
from safety_case.case.usercode.imports import (
    Imports,
    ModuleSource,
    importable,
    imported_names,
    locate,
    read_source,
)
from safety_case.errors import InputError, suggestion


def load_object(case: Case, reference: str) -> Any:
    """What `file.py:name` or `package.module:name` names, from the source as it is now."""
    with _LOCK:
        module, attribute, imports = _resolve(case, reference)
        try:
            found: Any = _import(module, imports, case.reading)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{_place(case, reference)}: `{reference}` cannot be imported: "
                f"{_describe(error, imports)}"
            ) from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise InputError(
                f"{_place(case, reference)}: `{reference.rpartition(':')[0]}` has no `{name}`."
                + suggestion(name, public)
            )
        found = getattr(found, name)
    return found


def source_digest(case: Case, reference: str) -> str:
    """Covers the module, the project modules that it imports, and installed ones by version."""
    with _LOCK:
        _, attribute, imports = _resolve(case, reference)
    # Contents alone, so that a project keeps its digest when it is moved.
    sources = {f"{x.path.name} {x.digest}" for x in imports.sources.values() if x.path.is_file()}
    sources |= {f"{path.name} {digest}" for path, digest in imports.guessed.items()}
    versions = [f"{name} {_version(name)}" for name in sorted(imports.installed)]
    target = reference.replace("\\", "/").rpartition(":")[0].rpartition("/")[2]
    parts = [target, attribute, *sorted(sources), *versions]
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()


def installed_imports(case: Case, reference: str) -> set[str]:
    """The installed packages that the code is part of, or that the project's modules import."""
    with _LOCK:
        return _resolve(case, reference)[2].installed if ":" in reference else set()


def _place(case: Case, reference: str) -> str:
    return case.place(*case.texts.get(reference, ()))


def _resolve(case: Case, reference: str) -> tuple[str, str, Imports]:
    place = _place(case, reference)
    target, _, attribute = (part.strip() for part in reference.rpartition(":"))
    is_file = target.lower().endswith(".py")
    if not _is_dotted(attribute) or not (is_file or _is_dotted(target)):
        raise InputError(
            f"{place}: `{reference}` names no code. Write `file.py:name` or `package.module:name`."
        )
    importlib.invalidate_caches()
    folders = [case.file.resolve().parent, case.root.resolve()]
    if not is_file:
        imports = Imports(folders)
        if not imports.add(target):
            raise InputError(
                f"{place}: there is no module `{target}`. Install it, or name its file: "
                f"`{target.replace('.', '/')}.py:{attribute}`."
            )
        return target, attribute, imports
    file = case.path(target).resolve()
    if not file.is_file():
        hint = suggestion(file.name, (other.name for other in file.parent.glob("*.py")))
        raise InputError(
            f"{place}: there is no file {shown(file)}. Paths start at the case file.{hint}"
        )
    module, imports = _from_file(file, folders)
    return module, attribute, imports


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _from_file(file: Path, folders: Sequence[Path]) -> tuple[str, Imports]:
    """Name a file as a script beside it would, or within its package if it imports relatively."""
    levels = max((level for level, _ in imported_names(read_source(file))), default=0)
    packages = list(file.parents)[:levels]
    while packages and (packages[-1].parent / "__init__.py").is_file() and packages[-1].name:
        packages.append(packages[-1].parent)
    above = [packages[-1].parent] if packages else []
    imports = Imports([*above, file.parent, *folders])
    name = ""
    chain = [(folder.name, folder) for folder in reversed(packages)] + [(file.stem, file)]
    for part, path in chain:
        if not part.isidentifier() or (not name and _is_taken(part, path)):
            part = re.sub(r"\W", "_", f"_case_{part}")
        name = f"{name}.{part}".lstrip(".")
        start = path / "__init__.py"
        imports.add_file(name, start if path.is_dir() and start.is_file() else path)
    return name, imports


def _is_taken(name: str, path: Path) -> bool:
    if name in sys.stdlib_module_names or name in ("safety_case", "conftest", "__main__"):
        return True
    spec = importable(name)
    return bool(spec and spec.origin and not Path(spec.origin).resolve().is_relative_to(path))


class _FreshLoader(SourceFileLoader):
    """Ignores `__pycache__`, which misses an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _spec(name: str, path: Path) -> ModuleSpec | None:
    if path.is_dir():
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        return spec
    return spec_from_file_location(name, path, loader=_FreshLoader(name, str(path)))


class _KnownModules:
    """Serves the modules found in the source. It stays, for imports inside functions."""

    def __init__(self) -> None:
        self.sources: dict[str, ModuleSource] = {}
        self.guessed: dict[Path, str] = {}
        self._reading: object = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return _spec(name, self.sources[name].path) if name in self.sources else None

    def learn(self, imports: Imports, reading: object) -> None:
        # A module may have opened a model or a setting as it was imported, in an earlier run.
        another_run, self._reading = reading != self._reading, reading
        digests = imports.guessed | {x.path: x.digest for x in imports.sources.values()}
        changed = any(self.sources.get(k, v) != v for k, v in imports.sources.items()) or any(
            self.guessed.get(path, digest) != digest for path, digest in digests.items()
        )
        gone = any(name in self.sources for name in imports.installed)
        if changed or gone or another_run:
            # All of them, since an unchanged module may hold objects from a changed one.
            ours = [name for name, one in self.sources.items() if one.in_project or changed or gone]
            for name in [*ours, *_LAST_RESORT.served]:
                sys.modules.pop(name, None)
            for name, module in list(sys.modules.items()):
                if _file_of(module) in self.guessed:
                    del sys.modules[name]
            self.sources = {name: one for name, one in self.sources.items() if name not in ours}
            self.guessed.clear()
        self.sources |= imports.sources
        self.guessed |= imports.guessed


class _OtherModules:
    """Serves a project module whose name is computed at run time, if nothing else has it."""

    def __init__(self) -> None:
        self.folders: Sequence[Path] = ()
        self.served: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = locate(name, self.folders) if path is None else None
        if file is not None:
            self.served.add(name)
        return _spec(name, file) if file else None


_LOCK = threading.RLock()
_KNOWN = _KnownModules()
_LAST_RESORT = _OtherModules()


def _file_of(module: object) -> Path | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return Path(file) if isinstance(file, str) else None


def _import(name: str, imports: Imports, reading: object) -> ModuleType:
    if _KNOWN not in sys.meta_path:
        sys.meta_path.insert(0, _KNOWN)
    if _LAST_RESORT not in sys.meta_path:
        sys.meta_path.append(_LAST_RESORT)
    _KNOWN.learn(imports, reading)
    _LAST_RESORT.folders = imports.folders
    namesakes = _set_aside(imports.sources)
    try:
        return importlib.import_module(name)
    finally:
        for top in {other.partition(".")[0] for other in namesakes}:
            for ours in [x for x in _KNOWN.sources if x.partition(".")[0] == top]:
                sys.modules.pop(ours, None)
                del _KNOWN.sources[ours]
        sys.modules.update(namesakes)


def _set_aside(sources: Mapping[str, ModuleSource]) -> dict[str, ModuleType]:
    """Forget project modules that others imported, perhaps before an edit.

    Returns the unrelated modules of the same names, which their users must get back.
    """
    namesakes: dict[str, ModuleType] = {}
    for name, source in sources.items():
        module = sys.modules.get(name)
        if module is None or not source.in_project:
            continue
        file = _file_of(module)
        if file is None and str(source.path) in getattr(module, "__path__", ()):
            continue
        if file is None or file.resolve() != source.path.resolve():
            family = [x for x in sys.modules if x == name or x.startswith(f"{name}.")]
            namesakes |= {other: sys.modules.pop(other) for other in family}
        elif not isinstance(module.__loader__, _FreshLoader):
            del sys.modules[name]
    return namesakes


def _describe(error: BaseException, imports: Imports) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.msg} at {shown(Path(error.filename or ''))}:{error.lineno}."
    own = {str(source.path) for source in imports.sources.values()}
    frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename in own]
    where = f" at {shown(Path(frames[-1].filename))}:{frames[-1].lineno}" if frames else ""
    if isinstance(error, SystemExit):
        return f'it exits{where}. Put its script code under `if __name__ == "__main__":`.'
    return f"{type(error).__name__}{where}: {error}"


@cache
def _version(package: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return " ".join(sorted(map(metadata.version, _distributions().get(package, ()))))


@cache
def _distributions() -> Mapping[str, list[str]]:
    from importlib import metadata

    return metadata.packages_distributions()
