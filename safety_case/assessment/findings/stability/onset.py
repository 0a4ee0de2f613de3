"""When a network began to overfit, from the best evidence at hand."""

import statistics
from dataclasses import dataclass

import numpy as np

from safety_case.assessment.checks.observations import observe
from safety_case.assessment.findings.stability.series import ALPHA, Study
from safety_case.case.sections.checks import named_metric
from safety_case.data.records import TrainingLog
from safety_case.errors import MeasurementError
from safety_case.metrics import drop_interval

_LOSS_RISE = 1.1
_PLATEAU = 0.01
_GAP_GROWTH = 0.02
_LOSS_FALL = 0.5

Curve = dict[float, float]


@dataclass(frozen=True)
class Onset:
    epoch: float
    reason: str
    numbers: dict[str, float]


def find_onset(study: Study, model: str) -> Onset | None:
    log = study.evidence.models[model].log or TrainingLog((), {})
    if onset := _validation_loss_rises(log):
        return onset
    known = study.accuracies[model]
    names = {float(epoch): name for name, epoch in study.epochs(model).items() if name in known}
    held_out = {epoch: known[name] for epoch, name in names.items()}
    if len(held_out) < 3:
        held_out = log.curve("validation_accuracy")
    return _training_runs_ahead(log, held_out) or _accuracy_falls(study, model, names, log)


def _ends(quantity: str, before: float, after: float) -> dict[str, float]:
    return {f"{quantity}_at_onset": before, f"{quantity}_at_end": after}


def _between(curve: Curve, start: float, end: float) -> tuple[float, float] | None:
    if not curve:
        return None
    first, last = np.interp([start, end], list(curve), list(curve.values()))
    return float(first), float(last)


def _training_worsens(log: TrainingLog, start: float, end: float) -> bool:
    """Then the run diverged, which is another fault."""
    if loss := _between(log.curve("train_loss"), start, end):
        return loss[1] > loss[0] * _LOSS_RISE
    accuracy = _between(log.curve("train_accuracy"), start, end)
    return accuracy is not None and accuracy[1] < accuracy[0] - _PLATEAU


def _validation_loss_rises(log: TrainingLog) -> Onset | None:
    curve = log.curve("validation_loss")
    epochs, losses = list(curve), list(curve.values())
    if len(losses) < 4:
        return None
    # Medians, so that one lucky or unlucky epoch decides nothing.
    reach = max(len(losses) // 20, 1)
    smooth = [
        statistics.median(losses[max(i - reach, 0) : i + reach + 1]) for i in range(len(losses))
    ]
    lowest = min(range(len(losses)), key=lambda i: (smooth[i], losses[i]))
    final = statistics.median_low(losses[-reach - 1 :])
    if not final > smooth[lowest] * _LOSS_RISE > 0:
        return None
    if _training_worsens(log, epochs[lowest], epochs[-1]):
        return None
    reason = f"validation loss rises from {losses[lowest]:.3g} to {losses[-1]:.3g}"
    return Onset(epochs[lowest], reason, _ends("validation_loss", losses[lowest], losses[-1]))


def _training_runs_ahead(log: TrainingLog, held_out: Curve) -> Onset | None:
    epochs, best = list(held_out), max(held_out.values(), default=0)
    start = next((e for e in epochs[:-2] if held_out[e] >= best - _PLATEAU), None)
    if start is None:
        return None
    before, after = held_out[start], held_out[epochs[-1]]
    stalls = f"accuracy on unseen data only goes from {before:.1%} to {after:.1%}"
    numbers = _ends("accuracy", before, after)
    accuracy = _between(log.curve("train_accuracy"), start, epochs[-1])
    if accuracy and accuracy[1] - accuracy[0] - max(after - before, 0) >= _GAP_GROWTH:
        gain = f"training accuracy climbs from {accuracy[0]:.1%} to {accuracy[1]:.1%}"
        return Onset(start, f"{gain} while {stalls}", numbers | _ends("train_accuracy", *accuracy))
    loss = _between(log.curve("train_loss"), start, epochs[-1])
    if loss and 0 <= loss[1] < loss[0] * _LOSS_FALL:
        gain = f"training loss falls from {loss[0]:.3g} to {loss[1]:.3g}"
        return Onset(start, f"{gain} while {stalls}", numbers | _ends("train_loss", *loss))
    return None


def _accuracy_falls(
    study: Study, model: str, names: dict[float, str], log: TrainingLog
) -> Onset | None:
    metric, accuracy = named_metric("accuracy"), study.accuracies[model]
    if len(names) < 3:
        return None
    peak, end = max(names, key=lambda epoch: accuracy[names[epoch]]), max(names)
    if peak == end or _training_worsens(log, peak, end):
        return None
    try:
        old, new = (
            observe(study.case, study.evidence, model, names[epoch], None, None)
            for epoch in (peak, end)
        )
        confidence = 1 - ALPHA / (len(names) * len(study.evidence.models))
        if drop_interval(metric, old, new, confidence, paired=True).lower <= 0:
            return None
    except MeasurementError:
        return None
    before, after = accuracy[names[peak]], accuracy[names[end]]
    reason = f"accuracy on unseen data falls from {before:.1%} to {after:.1%}"
    return Onset(peak, reason, _ends("accuracy", before, after))
