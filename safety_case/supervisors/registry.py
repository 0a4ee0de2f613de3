"""From the `method` of a case file to a supervisor."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from safety_case.case.parsing.parameters import METHODS
from safety_case.case.records import Case
from safety_case.errors import InputError, SafetyCaseError, suggestion
from safety_case.supervisors.methods.ensemble import Ensemble
from safety_case.supervisors.methods.features.fdbd import Fdbd
from safety_case.supervisors.methods.features.knn import Knn
from safety_case.supervisors.methods.features.mahalanobis import Mahalanobis
from safety_case.supervisors.methods.features.relative_mahalanobis import RelativeMahalanobis
from safety_case.supervisors.methods.features.vim import Vim
from safety_case.supervisors.methods.logits.baseline import Baseline
from safety_case.supervisors.methods.logits.energy import Energy
from safety_case.supervisors.methods.logits.gen import Gen
from safety_case.supervisors.methods.logits.max_logit import MaxLogit
from safety_case.supervisors.methods.logits.odin import Odin
from safety_case.supervisors.methods.logits.openmax import OpenMax
from safety_case.supervisors.methods.shaping.ash import Ash
from safety_case.supervisors.methods.shaping.react import ReAct
from safety_case.supervisors.methods.shaping.scale import Scale
from safety_case.supervisors.protocol import Need, Supervisor
from safety_case.supervisors.pytorch_ood.adapter import PytorchOod

ENTRY_POINT_GROUP = "safety_case.supervisors"
NEEDS = frozenset(get_args(Need))

BUILT_IN: dict[str, type[Supervisor]] = {
    "baseline": Baseline,
    "odin": Odin,
    "openmax": OpenMax,
    "energy": Energy,
    "max_logit": MaxLogit,
    "gen": Gen,
    "mahalanobis": Mahalanobis,
    "relative_mahalanobis": RelativeMahalanobis,
    "knn": Knn,
    "vim": Vim,
    "fdbd": Fdbd,
    "react": ReAct,
    "ash": Ash,
    "scale": Scale,
    "ensemble": Ensemble,
    "pytorch_ood": PytorchOod,
}
_METHOD_OF = {cls: method for method, cls in BUILT_IN.items()}


def supervisor_class(method: str, case: Case | None = None) -> type[Supervisor]:
    """A built-in method, `file.py:Class`, `package.module:Class` or an entry point's name."""
    if method in BUILT_IN:
        return BUILT_IN[method]
    if ":" in method:
        from safety_case.case.usercode.loader import load_object

        return as_supervisor_class(load_object(_case_for(method, case), method), method)
    entry = _entry_point(method)
    try:
        found = entry.load()
    except Exception as error:
        raise InputError(
            f"the supervisor `{method}` ({entry.value}) cannot be imported: "
            f"{type(error).__name__}: {error}"
        ) from error
    return as_supervisor_class(found, method)


def as_supervisor_class(found: object, name: str) -> type[Supervisor]:
    if not (isinstance(found, type) and issubclass(found, Supervisor)):
        raise InputError(f"`{name}` must be a subclass of `safety_case.Supervisor`")
    if inspect.isabstract(found):
        missing = ", ".join(f"`{method}`" for method in sorted(found.__abstractmethods__))
        raise InputError(f"the supervisor `{name}` must define {missing}")
    return found


def create(cls: type[Supervisor], parameters: Mapping[str, Any]) -> Supervisor:
    """One setting of a supervisor, not yet fitted."""
    if cls in _METHOD_OF:
        parameters = _validated(_METHOD_OF[cls], parameters)
    try:
        supervisor = cls(**parameters)
    except SafetyCaseError:
        raise
    except Exception as error:
        raise InputError(
            f"the supervisor `{cls.__name__}` cannot be made with the parameters "
            f"{dict(parameters)}: {type(error).__name__}: {error}"
        ) from error
    # A constructor that forgets `super().__init__()` does no harm.
    vars(supervisor).setdefault("state", {})
    needs: object = supervisor.needs
    if not isinstance(needs, Set):
        raise InputError(f'`{cls.__name__}.needs` must be a set, such as `{{"features"}}`')
    if unknown := sorted(map(str, needs - NEEDS)):
        raise InputError(
            f"`{cls.__name__}.needs` holds the unknown `{unknown[0]}`."
            + suggestion(unknown[0], sorted(NEEDS))
        )
    return supervisor


def code_digest(method: str, case: Case | None = None) -> str:
    """Changes whenever the code behind `method` does."""
    parts = [method, _our_digest()]
    if ":" in method:
        from safety_case.case.usercode.loader import source_digest

        parts.append(source_digest(_case_for(method, case), method))
    elif method not in BUILT_IN:
        parts.append(_entry_point_digest(_entry_point(method)))
    elif library := {"pytorch_ood": "pytorch-ood", "openmax": "libmr"}.get(method):
        parts += [found.version for found in importlib.metadata.distributions(name=library)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _validated(method: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return METHODS[method].parameters.model_validate(dict(parameters)).model_dump()
    except ValidationError as error:
        problems = (f"`{found['loc'][0]}`: {found['msg']}" for found in error.errors())
        raise InputError(f"wrong parameters for `{method}`: {'; '.join(problems)}") from error


def _case_for(method: str, case: Case | None) -> Case:
    if case is None:
        raise InputError(f"`{method}` is relative to a case file, and none is given")
    return case


def _entry_point(method: str) -> importlib.metadata.EntryPoint:
    entries = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    named = {entry.value: entry for entry in entries if entry.name == method}
    if not named:
        raise InputError(
            f"there is no supervisor `{method}`." + suggestion(method, [*BUILT_IN, *entries.names])
        )
    if len(named) > 1:
        raise InputError(
            f"several packages offer a supervisor `{method}`; write one of "
            f"{', '.join(f'`{value}`' for value in sorted(named))} as the `method`"
        )
    return next(iter(named.values()))


def _entry_point_digest(entry: importlib.metadata.EntryPoint) -> str:
    # The source as well as the version, which stays the same in an editable install.
    spec = importlib.util.find_spec(entry.module.partition(".")[0])
    files = [Path(spec.origin)] if spec and spec.origin and spec.has_location else []
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        files += sorted(Path(folder).rglob("*.py"))
    return f"{entry.value} {entry.dist.version if entry.dist else ''} {_digest(files)}"


@functools.cache
def _our_digest() -> str:
    return _digest(sorted(Path(__file__).parent.glob("*.py")))


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
