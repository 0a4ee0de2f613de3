"""What a supervisor's fit had to go on: its training samples, against the features' size."""

from collections.abc import Iterator

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.plan import leading_checkpoint
from safety_case.assessment.records import Finding
from safety_case.names import TRAIN
from safety_case.phrases import counted

_WITH_A_COVARIANCE = ("mahalanobis", "relative_mahalanobis", "vim")
_SAMPLES_PER_FEATURE = 2


def thin_fits(grounds: Grounds) -> Iterator[Finding]:
    evidence, candidate = grounds.evidence, grounds.candidate
    for name, model in evidence.models.items():
        at = model.checkpoints.get(leading_checkpoint(evidence.outline, candidate, name) or "")
        if at is None or at.features is None or TRAIN not in model.sets:
            continue
        if (samples := len(model.sets[TRAIN])) >= _SAMPLES_PER_FEATURE * at.features:
            continue
        for supervisor, pair in at.pairs.items():
            if grounds.case.supervisors[supervisor].method in _WITH_A_COVARIANCE and pair.scores:
                ships = candidate is None or candidate.is_at(name, None, supervisor)
                yield Finding(
                    "few_training_samples",
                    "medium" if ships else "low",
                    f"`{supervisor}` on `{name}` is fitted on {counted(samples, 'training sample')}"
                    f", too few for a covariance in {at.features:,} dimensions. Its scores then "
                    "rest on directions that those samples hardly span, and can change sharply "
                    "with others.",
                    model=name,
                    supervisor=supervisor,
                    numbers={"samples": samples, "features": at.features},
                )
