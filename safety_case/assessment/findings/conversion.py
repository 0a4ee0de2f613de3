"""What converting a network changed: where it acts differently, and where its scores saturate."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from safety_case.assessment.checks.back_to_back import REJECTED, BackToBack
from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.observations import observe, sample_set
from safety_case.assessment.checks.plan import Pair, PlannedCheck, leading_checkpoint, reference_of
from safety_case.assessment.records import Comparison, Disagreement, Finding
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS

PICTURED = 8
"""Of each set's disagreements."""
_MANY_TIES, _FEWEST_TIES = 0.05, 10


def comparisons(grounds: Grounds, checks: Iterable[PlannedCheck]) -> Iterator[Comparison]:
    """For each model that is checked `against` another: at its leading checkpoint, on every set."""
    outline, release = grounds.evidence.outline, grounds.release
    asked = {(c.model, r.against): r for c in checks if (r := c.requirement) and r.against}
    for (model, _), requirement in asked.items():
        assert model is not None
        own = outline[model].supervisors
        supervisor = release.supervisor if release and release.supervisor in own else own[0]
        ours = Pair(model, leading_checkpoint(outline, release, model), supervisor)
        check = PlannedCheck("", requirement, model, ours.checkpoint, supervisor)
        theirs = reference_of(outline, release, check)
        assert theirs is not None
        for dataset in (INLIERS, *outline[model].datasets):
            # The checks say why not.
            with suppress(MeasurementError):
                yield _compared(grounds, BackToBack(grounds, ours, theirs), dataset)


def _compared(grounds: Grounds, both: BackToBack, dataset: str) -> Comparison:
    samples, others = (sample_set(grounds.evidence, x.model, dataset) for x in both.pairs)
    rows = np.flatnonzero(samples.verify)
    ours, theirs = both.actions(dataset, rows)
    images = rows if samples.fingerprints is not None else both.their_rows(dataset, rows)
    pictured = samples.fingerprints is not None or others.fingerprints is not None
    differing = sorted(np.flatnonzero(ours != theirs), key=lambda at: bool(ours[at] == REJECTED))
    one, other = ((x.model, x.checkpoint or "", x.supervisor) for x in both.pairs)
    return Comparison(
        ours=one,
        theirs=other,
        dataset=dataset,
        samples=len(rows),
        accepted=(int((ours != REJECTED).sum()), int((theirs != REJECTED).sum())),
        other_class=int(np.not_equal(*both.classes(dataset, rows)).sum()),
        disagreements=tuple(
            Disagreement(
                str(samples.names[rows[at]]),
                int(images[at]) if pictured else None,
                str(ours[at]) or None,
                str(theirs[at]) or None,
            )
            for at in differing
        ),
    )


def saturation_findings(grounds: Grounds) -> Iterator[Finding]:
    """Rounded outputs give many samples one score, and no threshold can part those."""
    evidence = grounds.evidence
    for name, spec in grounds.case.models.items():
        checkpoint = leading_checkpoint(evidence.outline, grounds.candidate, name)
        if checkpoint is None or not (spec.file or spec.artifact or spec.output_kind != "logits"):
            continue
        for supervisor in evidence.outline[name].supervisors:
            with suppress(MeasurementError):
                units = observe(grounds.case, evidence, name, checkpoint, supervisor, None)
                scores = np.asarray(units.inliers)
                ties = int(np.unique(scores, return_counts=True)[1].max(initial=0))
                if ties >= max(_FEWEST_TIES, _MANY_TIES * len(scores)):
                    yield Finding(
                        "saturated_scores",
                        "medium",
                        f"{ties:,} of the {len(scores):,} verification inliers have one and the "
                        f"same score of `{supervisor}` on `{name}`, since the model's outputs are "
                        "rounded or saturate. No threshold can part them from an outlier with that "
                        "score. Give the model's logits, or use a supervisor that reads features.",
                        model=name,
                        supervisor=supervisor,
                        checkpoints=(checkpoint,),
                        numbers={"tied": ties, "samples": len(scores)},
                    )
