"""A digest of an object as the user's code built it, apart from what a checkpoint replaces.

Code may take settings from a file or the environment. Those are in neither its source nor its
weights, but they end up in attributes, closures and globals, which are read here. Reading too much
costs a cache miss, and reading too little would give stale scores.
"""

import functools
import hashlib
import logging
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils.hooks import RemovableHandle

from safety_case.models.checkpoints.weights import weights_digest

_PLAIN = (type(None), bool, int, float, complex, str, bytes, PurePath)
# They lead to the state of the whole process.
_UNRELATED = (logging.Logger, type(os.environ), RemovableHandle)
_COUNTERS = re.compile(r" at 0x[0-9a-fA-F]+|___torch_mangle_\d+\.")


def structure_digest(built: object, case_file: Path) -> str:
    """Paths count from the project, so that it can be moved together with its cache."""
    # Not `Case.root`, which may be the working folder.
    beside = case_file.resolve().parent
    project = beside.parent if beside.name == "requirements" else beside
    saved = built.state_dict(keep_vars=True).values() if isinstance(built, nn.Module) else ()
    replaced = {id(value) for value in saved}
    digest, pending, folder = hashlib.sha256(), [built], str(project)
    # Each object is kept, so that its `id` is not reused.
    seen: dict[int, tuple[int, object]] = {}
    while pending:
        value = pending.pop()
        if isinstance(value, _PLAIN):
            text = repr(str(value).replace(folder, "") if isinstance(value, str | Path) else value)
        elif id(value) in seen:
            text = f"as {seen[id(value)][0]}"
        else:
            seen[id(value)] = len(seen), value
            try:
                parts = [] if id(value) in replaced else list(_parts(value))
            except Exception:
                # What cannot be read may have changed.
                parts = [uuid.uuid4().hex]
            text = f"{type(value).__qualname__} of {len(parts)}"
            pending += parts
        digest.update(text.encode(errors="backslashreplace") + b"\n")
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[object]:
    if isinstance(value, _UNRELATED):
        return
    if isinstance(value, Tensor):
        yield None if is_lazy(value) or value.is_meta else weights_digest({"": value})
    elif isinstance(value, np.ndarray):
        yield from (str(value.dtype), value.shape)
        yield value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, dict):
        yield from (part for item in value.items() for part in item)
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(value, key=repr)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type):
        yield from _class_parts(value)
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, torch.jit.ScriptModule):
        yield from _script_parts(value)
    elif isinstance(value, nn.Module):
        yield from _module_parts(value)
    else:
        yield from _object_parts(value)


def _module_parts(module: nn.Module) -> Iterator[object]:
    if "_orig_mod" in module._modules:
        yield module._modules["_orig_mod"]
        return
    yield type(module)
    for name, value in vars(module).items():
        # Pruning and weight norm derive `weight` from saved tensors before each pass.
        if isinstance(value, Tensor) and any(p.startswith(f"{name}_") for p in module._parameters):
            continue
        if name.startswith("_") and "hooks" in name and isinstance(value, dict):
            # Their keys count all the hooks of the process.
            yield from ((name, *value.values()) if value else ())
        else:
            yield from (name, value)


def _script_parts(module: Any) -> Iterator[object]:
    """TorchScript keeps its code and attributes outside Python, and lists them only in print."""
    listing = module._c.dump_to_str(code=False, attrs=True, params=False)
    for name in re.findall(r"^    (\S+) = ", listing.partition("\n  methods {")[0], re.MULTILINE):
        yield from (name, getattr(module, name, None))
    for name in module._c._method_names():
        code, constants = module._c._get_method(name).code_with_constants
        yield from (_COUNTERS.sub("", code), constants)


def _object_parts(value: object) -> Iterator[object]:
    kind = type(value)
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    attributes = getattr(value, "__dict__", None)
    yield from (kind, attributes, *(getattr(value, name, None) for name in slots))
    if not attributes and not slots:
        yield _COUNTERS.sub("", repr(value))


def _class_parts(kind: type) -> Iterator[object]:
    yield from (kind.__module__, kind.__qualname__)
    for base in kind.__mro__:
        if _is_own(getattr(sys.modules.get(base.__module__), "__file__", None)):
            for name, value in vars(base).items():
                # What the constructor read is in the instance.
                if name == "__call__" or not name.startswith(("__", "_abc_")):
                    yield from (name, value)


def _function_parts(function: FunctionType) -> Iterator[object]:
    code = function.__code__
    yield from (function.__module__, function.__qualname__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield None
    if not _is_own(code.co_filename):
        return
    codes = list(_with_nested(code))
    yield [
        (one.co_code, [c for c in one.co_consts if not isinstance(c, CodeType)]) for one in codes
    ]
    yield from (function.__defaults__, function.__kwdefaults__)
    names = sorted({name for one in codes for name in one.co_names})
    yield names
    yield from _named(function.__globals__, names, set())


def _named(space: dict[str, Any], names: Iterable[str], seen: set[int]) -> Iterator[object]:
    """The globals that code may read, also as `settings.NAME`."""
    seen.add(id(space))
    for name in filter(space.__contains__, names):
        yield from (name, value := space[name])
        if isinstance(value, ModuleType) and id(inner := vars(value)) not in seen:
            file = inner.get("__file__")
            if _is_own(file) or (file is None and "__path__" in inner):
                yield from _named(inner, names, seen)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


@functools.cache
def _is_own(file: str | None) -> bool:
    """Whether it is the user's, and not Python's, ours or an installed package's."""
    if file is None or file.startswith("<frozen"):
        return False
    path = Path(file)
    others = (Path(os.__file__).parent, Path(__file__).parents[1])
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(map(path.is_relative_to, others))
