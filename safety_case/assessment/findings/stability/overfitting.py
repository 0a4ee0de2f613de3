"""The onset of overfitting, and what the supervisors do after it."""

from collections.abc import Iterator, Mapping

from safety_case.assessment.findings.stability.onset import Onset, find_onset
from safety_case.assessment.findings.stability.series import ALPHA, Series, Study
from safety_case.assessment.findings.stability.signals import Signal
from safety_case.assessment.records import Severity
from safety_case.data.records import TrainingLog
from safety_case.phrases import listed

_SMALLEST, _LARGE = 0.01, 0.10
_NO_LOG = TrainingLog((), {})


class _Change:
    """From the dated checkpoint nearest to the onset, to the last."""

    def __init__(
        self, study: Study, series: Series, onset: Onset, epochs: Mapping[str, float]
    ) -> None:
        self.series = series
        *earlier, end = (name for name in epochs if name in series.checkpoints)
        start = min(earlier, key=lambda name: abs(epochs[name] - onset.epoch))
        self.checkpoints, self.before, self.after = (start, end), series.at(start), series.at(end)
        self.loss = round(self.before - self.after, 9)
        # The same samples chose the onset, so every checkpoint that could be it is paid for.
        noise = series.margin(ALPHA / study.auroc_count, start, end)
        self.falls = self.loss > max(noise, _SMALLEST)

    def __str__(self) -> str:
        subject = f"`{self.series.supervisor}` on `{self.series.dataset}`"
        return f"from {self.before:.2f} to {self.after:.2f} for {subject}"


def overfitting(study: Study) -> Iterator[Signal]:
    for model in study.evidence.outline:
        if (scores := study.evidence.models.get(model)) is None:
            continue
        log = scores.log or _NO_LOG
        onset = find_onset(study, model, log)
        if onset is None and not log.places(study.epochs(model)):
            # A log that does not line up with the checkpoints must not hide what they show.
            onset = find_onset(study, model, log := _NO_LOG)
        if onset is not None:
            epochs, changes = log.places(study.epochs(model)), []
            for series in (series for series in study.series if series.model == model):
                dated = [epochs[name] for name in series.checkpoints if name in epochs]
                if len(dated) > 1 and max(dated) > onset.epoch:
                    changes.append(_Change(study, series, onset, epochs))
            if onset.stands_alone or any(change.falls for change in changes):
                yield _signal(study, model, log, onset, changes)


def _signal(
    study: Study, model: str, log: TrainingLog, onset: Onset, changes: list[_Change]
) -> Signal:
    candidate = study.candidate
    shipped = log.places(study.epochs(model)).get(candidate.checkpoint) if candidate else None
    exposed = study.ships(model, None) and shipped is not None and shipped > onset.epoch
    changes.sort(key=lambda c: (not c.falls, not study.ships(model, c.series.supervisor), -c.loss))
    text = f"`{model}` overfits from about {log.unit} {onset.epoch:g}: {onset.reason}."
    severity: Severity = "low" if exposed else "info"
    numbers = {f"onset_{log.unit}": onset.epoch, **onset.numbers}
    worst = changes[0] if changes else None
    if worst is not None:
        numbers |= {"auroc_at_onset": worst.before, "auroc_at_end": worst.after}
        if worst.falls:
            text += f" After that AUROC falls {listed([str(c) for c in changes if c.falls])}."
            ships = exposed and study.ships(model, worst.series.supervisor)
            severity = study.severity(ships=ships, large=worst.loss >= _LARGE)
        else:
            text += f" After that no AUROC falls by more than sampling noise; it goes {worst}."
    if exposed:
        text += " The candidate comes from after the onset."
    return Signal(
        "overfitting",
        severity,
        text,
        model=model,
        supervisor=worst.series.supervisor if worst else None,
        dataset=worst.series.dataset if worst else None,
        checkpoints=worst.checkpoints if worst else (),
        numbers=numbers,
        size=0,
        brief=f"from {log.unit} {onset.epoch:g}",
    )
