"""Finds the source files that a user's module imports, without running any of them."""

import ast
import hashlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path

from safety_case.errors import InputError

_SEARCH_DEPTH = 3


@dataclass(frozen=True)
class ModuleSource:
    path: Path
    """A `.py` file, or the folder of a package that has no `__init__.py`."""
    digest: str
    in_project: bool

    @property
    def folder(self) -> Path | None:
        """Where its submodules are, if it is a package."""
        if self.path.name == "__init__.py":
            return self.path.parent
        return self.path if self.path.is_dir() else None


@dataclass
class Imports:
    """A module and everything that it imports, transitively."""

    folders: Sequence[Path]
    """Where the project's modules are looked for, in order."""
    sources: dict[str, ModuleSource] = field(default_factory=dict)
    installed: set[str] = field(default_factory=set)
    """Top-level names of packages that an installer manages, which have a version."""
    guessed: dict[Path, str] = field(default_factory=dict)
    """Digests of the files that code which changes `sys.path` may be importing."""

    def add_file(self, name: str, path: Path, *, in_project: bool = True) -> None:
        content = read_source(path) if path.is_file() else b""
        self.sources[name] = ModuleSource(path, hashlib.sha256(content).hexdigest(), in_project)
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for level, imported in imported_names(content):
            base = package.split(".")[: len(package.split(".")) - level + 1] if level else []
            absolute = ".".join(part for part in (*base, imported) if part)
            if not self.add(absolute) and not level and b"sys.path" in content:
                self._guess(imported, path)

    def add(self, name: str) -> bool:
        """Follow a dotted name as far as it names modules. False if its first part is unknown."""
        top, *rest = name.split(".")
        if top in sys.stdlib_module_names or top in ("safety_case", "__main__", ""):
            return True
        if top not in self.sources and top not in self.installed:
            self._add_top(top)
        name = top
        for part in rest:
            parent = self.sources.get(name)
            if parent is None or parent.folder is None:
                break
            name = f"{name}.{part}"
            if name not in self.sources and (path := locate(part, [parent.folder], bare=True)):
                self.add_file(name, path, in_project=parent.in_project)
        return top in self.sources or top in self.installed

    def _add_top(self, name: str) -> None:
        if path := locate(name, self.folders):
            self.add_file(name, path)
            return
        spec = importable(name)
        origin = Path(spec.origin) if spec and spec.origin else None
        places = (
            [origin] if origin else [*map(Path, (spec and spec.submodule_search_locations) or ())]
        )
        if any(map(is_installed, places)) or (origin and origin.suffix != ".py"):
            self.installed.add(name)
        elif path := origin or locate(name, self.folders, bare=True) or next(iter(places), None):
            path = path.resolve()
            self.add_file(name, path, in_project=any(map(path.is_relative_to, self.folders)))

    def _guess(self, name: str, importer: Path) -> None:
        """Hashing too many files costs a cache miss; hashing too few would give stale scores."""
        for start in {*self.folders, importer.parent.parent}:
            for folder in _folders_below(start, _SEARCH_DEPTH):
                found = locate(name.partition(".")[0], [folder])
                if found and found not in self.guessed:
                    self.guessed[found] = ""
                    other = Imports([folder, *self.folders], guessed=self.guessed)
                    other.add(name)
                    self.guessed |= {x.path: x.digest for x in other.sources.values()}
                    self.installed |= other.installed


def locate(name: str, folders: Sequence[Path], *, bare: bool = False) -> Path | None:
    """The file of a module. With `bare`, also a package that is only a folder."""
    for folder in folders:
        for path in (folder / name / "__init__.py", folder / f"{name}.py"):
            if os.path.isfile(path):  # noqa: PTH113  (Path raises in a folder that is not ours)
                return path
    return next((f / name for f in folders if (f / name).is_dir()), None) if bare else None


def importable(name: str) -> ModuleSpec | None:
    """What `import name` would find afresh, were it not for the project's own modules."""
    for finder in sys.meta_path:
        if not type(finder).__module__.startswith("safety_case."):
            spec = finder.find_spec(name, None) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return spec
    return None


def read_source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read: {error.strerror}.") from None


@lru_cache(maxsize=4096)
def imported_names(source: bytes) -> tuple[tuple[int, str], ...]:
    """Each dotted name that may be imported, after the number of leading dots."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        # Running the file reports this, with its line.
        return ()
    names: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                names += [(0, alias.name) for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                names += [(level, f"{module or ''}.{x.name}".strip(".")) for x in aliases]
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names.append((len(name) - len(name.lstrip(".")), name.lstrip(".")))
    return tuple(names)


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def _folders_below(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    try:
        with os.scandir(folder) as entries:
            names = [x.name for x in entries if depth and x.is_dir(follow_symlinks=False)]
    except OSError:
        return
    for name in sorted(names):
        if not name.startswith(".") and not os.path.exists(folder / name / "pyvenv.cfg"):  # noqa: PTH110
            yield from _folders_below(folder / name, depth - 1)
