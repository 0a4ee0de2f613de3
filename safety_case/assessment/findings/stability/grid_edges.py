"""Searches that chose the smallest or the largest value on offer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from safety_case.assessment.findings.stability.searches import Tuning, setting
from safety_case.assessment.findings.stability.series import Study
from safety_case.assessment.findings.stability.signals import Signal
from safety_case.phrases import listed
from safety_case.supervisors.catalogue import METHODS

_STILL_RISING = 0.001


@dataclass(frozen=True)
class _Edge:
    parameter: str
    value: float
    end: str
    gain: float
    """In tuning AUROC, over the last fifth of the grid, or its last step."""


def grid_edges(study: Study) -> Iterator[Signal]:
    for (model, supervisor), found in study.tunings.items():
        checkpoint = study.focus(model, list(found))
        at = study.evidence.models[model].checkpoints.get(checkpoint)
        method, classes = study.case.supervisors[supervisor].method, at.classes if at else None
        if edges := [e for e in _edges(found[checkpoint]) if not _ends_there(method, e, classes)]:
            yield _signal(study, model, supervisor, checkpoint, edges)


def _edges(tuning: Tuning) -> Iterator[_Edge]:
    for name, value in sorted(tuning.searched.items()):
        values = sorted({option for option in tuning.grid[name] if _is_number(option)})
        if len(values) < 2 or not _is_number(value) or value not in (values[0], values[-1]):
            continue
        end = "smallest" if value == values[0] else "largest"
        inwards = values[1:] if end == "smallest" else values[-2::-1]
        best = tuning.auroc_of({name: value})
        # On a fine grid a single step gains little even on a steady slope.
        tried = (tuning.auroc_of({name: option}) for option in inwards[len(values) // 5 :])
        beside = next((auroc for auroc in tried if auroc is not None), None)
        yield _Edge(name, value, end, 0 if best is None or beside is None else best - beside)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _ends_there(method: str, edge: _Edge, classes: int | None) -> bool:
    """Whether the parameter itself can go no further, so that no wider grid exists."""
    if (method, edge.parameter, edge.end) == ("openmax", "alpha", "largest"):
        return classes is not None and edge.value >= classes
    fields = METHODS[method].parameters.model_fields if method in METHODS else {}
    rules = fields[edge.parameter].metadata if edge.parameter in fields else ()
    bound = "ge" if edge.end == "smallest" else "le"
    return any(getattr(rule, bound, None) == edge.value for rule in rules)


def _signal(
    study: Study, model: str, supervisor: str, checkpoint: str, edges: list[_Edge]
) -> Signal:
    gain = max(edge.gain for edge in edges)
    rising = gain >= _STILL_RISING
    each = [f"the {edge.end} `{edge.parameter}` ({edge.value:g})" for edge in edges]
    outlook = (
        f"Tuning AUROC still gains {gain:.3f} towards that edge, so a better setting may lie "
        "beyond the grid."
        if rising
        else "Tuning AUROC shows no rise there, so a wider grid is unlikely to gain much."
    )
    return Signal(
        "grid_edge",
        study.severity(ships=study.ships(model, supervisor)) if rising else "info",
        f"The search for `{supervisor}` at `{checkpoint}` of `{model}` chose {listed(each)} in "
        f"its grid. {outlook}",
        model=model,
        supervisor=supervisor,
        checkpoints=(checkpoint,),
        numbers={edge.parameter: edge.value for edge in edges} | {"auroc_gain": gain},
        size=gain,
        brief=setting({edge.parameter: edge.value for edge in edges}),
    )
