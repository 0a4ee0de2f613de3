"""Parameters that were tuned at one checkpoint and do not suit another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from safety_case.assessment.findings.stability.searches import Tuning, setting
from safety_case.assessment.findings.stability.series import ALPHA, Series, Study
from safety_case.assessment.findings.stability.signals import Signal
from safety_case.names import INLIERS

_SMALLEST, _LARGE = 0.02, 0.10


@dataclass(frozen=True)
class _Loss:
    tuned: Tuning
    checkpoint: str
    size: float
    evidence: str
    numbers: dict[str, float]


def stale_parameters(study: Study) -> Iterator[Signal]:
    for (model, supervisor), found in study.tunings.items():
        if retuned := len(found) > 1:
            losses = _in_searches(study, model, found)
        else:
            losses = _in_scores(study, model, supervisor, *found.values())
        if worst := max(losses, key=lambda loss: round(loss.size, 9), default=None):
            yield _signal(study, model, supervisor, worst, retuned=retuned)


def _in_searches(study: Study, model: str, found: dict[str, Tuning]) -> Iterator[_Loss]:
    """With a search at each checkpoint, the trials say what another's choice would have cost."""
    here = found[study.focus(model, list(found))]
    best = here.auroc_of(here.chosen)
    sets = study.evidence.models[model].sets
    tuning = (sets[name] for name in (INLIERS, *here.search.datasets) if name in sets)
    sizes = [len(set(samples.units[samples.tune])) for samples in tuning]
    # Trials keep no scores, so take the largest standard error that an AUROC can have.
    noise = 0.5 / math.sqrt(max(min(sizes, default=1), 1))
    for other in found.values():
        stale = here.auroc_of(other.chosen)
        if best is not None and stale is not None and best - stale >= max(noise, _SMALLEST):
            why = f"their tuning AUROC is {stale:.2f}, against {best:.2f} for that checkpoint's own"
            numbers = {"stale_auroc": stale, "retuned_auroc": best}
            yield _Loss(other, here.search.checkpoint, best - stale, why, numbers)


def _in_scores(study: Study, model: str, supervisor: str, tuned: Tuning) -> Iterator[_Loss]:
    """With one search, the sign is a loss that the network's own change does not explain: one that
    an untuned supervisor does not share or, without one, a loss at the same accuracy."""
    home = tuned.search.checkpoint
    own = _tuning_sets(study, model, supervisor, tuned)
    control = _control(study, model, tuned, len(own))
    if not own:
        return
    alpha = ALPHA / (2 * study.auroc_count)
    for name in own[0].checkpoints:
        if name == home or not all(name in series.checkpoints for series in (*own, *control)):
            continue
        there, here = _mean(own, home), _mean(own, name)
        loss, noise = there - here, fmean(series.margin(alpha, home, name) for series in own)
        evidence = f"mean AUROC on the tuning sets is {here:.2f}, against {there:.2f} where tuned"
        numbers = {"stale_auroc": here, "tuned_auroc": there}
        if control:
            other_there, other_here = _mean(control, home), _mean(control, name)
            if other_here <= here:
                continue
            loss -= max(other_there - other_here, 0)
            noise += fmean(series.margin(alpha, home, name) for series in control)
            evidence += (
                f", while `{control[0].supervisor}`, which is not tuned, has {other_here:.2f} "
                f"against {other_there:.2f}"
            )
            numbers["untuned_auroc"] = other_here
        elif study.equally_accurate(model, home, name):
            evidence += f", at about the same {study.words.quality}"
        else:
            continue
        if loss > max(noise, _SMALLEST):
            yield _Loss(tuned, name, loss, evidence, numbers)


def _tuning_sets(study: Study, model: str, supervisor: str, tuned: Tuning) -> list[Series]:
    """All the sets, where those that tuned have no verification part."""
    pair = study.pairs.get((model, supervisor), [])
    pair = [series for series in pair if tuned.search.checkpoint in series.checkpoints]
    return [series for series in pair if series.dataset in tuned.search.datasets] or pair


def _control(study: Study, model: str, tuned: Tuning, sets: int) -> list[Series]:
    """The same sets under an untuned supervisor: the baseline, where the case has it."""
    specs = study.case.supervisors
    untuned = [
        name
        for name in study.evidence.outline[model].supervisors
        if (model, name) not in study.tunings and not (name in specs and specs[name].members)
    ]
    untuned.sort(key=lambda name: name not in specs or specs[name].method != "baseline")
    options = (_tuning_sets(study, model, name, tuned) for name in untuned)
    return next((series for series in options if len(series) == sets), [])


def _mean(pair: list[Series], checkpoint: str) -> float:
    return fmean(series.at(checkpoint) for series in pair)


def _signal(study: Study, model: str, supervisor: str, loss: _Loss, *, retuned: bool) -> Signal:
    home = loss.tuned.search.checkpoint
    # A candidate that was tuned at its own checkpoint does not carry the stale setting.
    ships = not retuned and study.ships(model, supervisor, loss.checkpoint)
    severity = study.severity(ships=ships, large=not retuned and loss.size >= _LARGE)
    advice = (
        "Tune again whenever the weights change."
        if retuned
        else "`tune_at: each` would show whether tuning again mends it."
    )
    return Signal(
        "stale_parameters",
        severity,
        f"The parameters of `{supervisor}` chosen at `{home}` of `{model}` "
        f"({setting(loss.tuned.searched)}) {'are' if retuned else 'look'} stale at "
        f"`{loss.checkpoint}`: there {loss.evidence}. {advice}",
        model=model,
        supervisor=supervisor,
        checkpoints=(home, loss.checkpoint),
        numbers={"loss": loss.size, **loss.numbers},
        size=loss.size,
        brief=f"{loss.size:.2f} of AUROC lost at `{loss.checkpoint}`",
    )
