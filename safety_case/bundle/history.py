"""What a run takes from earlier bundles: what they judged, and the scores of a baseline."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from safety_case.assessment.records import Baseline, Candidate, EarlierRun
from safety_case.bundle.format import layout
from safety_case.bundle.format.index import StoredEarlierRun, read_document
from safety_case.bundle.format.manifest import manifest_digest
from safety_case.bundle.records import Bundle
from safety_case.bundle.writing import runs_folder
from safety_case.case.records import Case
from safety_case.case.sections.requirements import Requirement
from safety_case.errors import BundleError
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.records import ModelScores

Value = TypeVar("Value")


def earlier_runs(output: Path, case_name: str) -> tuple[EarlierRun, ...]:
    """The sealed runs of a case, oldest first. One that cannot be read never stops a new run."""
    runs = {}
    for manifest in runs_folder(output, case_name).glob(f"[!.]*/{layout.MANIFEST}"):
        with suppress(BundleError):
            index = read_document(manifest.parent, layout.INDEX)
            run = StoredEarlierRun.read(index.get("judged"), layout.INDEX).record()
            runs[run.run] = run
    return tuple(runs[name] for name in sorted(runs))


def as_baseline(old: Bundle, folder: Path, case: Case) -> Baseline:
    """The part of `old` that the `drop` checks of `case` can ask for."""
    drops = [r for r in case.requirements if r.check and r.check.form == "drop"]
    candidate = old.assessment.candidate
    models = {
        name: _needed(scores, drops, candidate)
        for name, scores in old.evidence.models.items()
        if any(r.models is None or name in r.models for r in drops)
        or (drops and candidate and name == candidate.model)
    }
    return Baseline(
        run=old.run,
        manifest_digest=manifest_digest(layout.locate(folder)),
        decision=old.assessment.decision,
        candidate=candidate,
        thresholds=tuple(t for t in old.assessment.thresholds if t.model in models),
        evidence=replace(old.evidence, models=models, overlaps=(), fitted_state=None),
    )


def _needed(
    model: ModelScores, drops: Sequence[Requirement], candidate: Candidate | None
) -> ModelScores:
    present = {name for checkpoint in model.checkpoints.values() for name in checkpoint.pairs}
    supervisors = {name for r in drops for name in r.supervisors or present}
    if candidate:
        supervisors.add(candidate.supervisor)
    sets = {INLIERS, *(name for r in drops for name in r.datasets or model.sets)} - {TRAIN}
    checkpoints = {
        name: replace(
            checkpoint,
            predictions=_only(checkpoint.predictions, sets),
            pairs={
                supervisor: replace(pair, scores=_only(pair.scores, sets), search=None)
                for supervisor, pair in _only(checkpoint.pairs, supervisors).items()
            },
        )
        for name, checkpoint in model.checkpoints.items()
    }
    return replace(model, sets=_only(model.sets, sets), checkpoints=checkpoints, log=None)


def _only(mapping: Mapping[str, Value], names: Collection[str]) -> dict[str, Value]:
    return {name: value for name, value in mapping.items() if name in names}
