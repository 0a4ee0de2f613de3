"""What a supervisor's fit had to go on: its training samples, against the features' size."""

import json
from collections.abc import Iterator

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.plan import leading_checkpoint
from safety_case.assessment.records import Finding
from safety_case.names import INLIERS, TRAIN
from safety_case.phrases import counted
from safety_case.scoring.records import Evidence

_COVARIANCES = {"mahalanobis": "whitening", "relative_mahalanobis": "whitening", "vim": "residual"}
"""The methods that estimate one, each with a fitted matrix that has a row for every feature."""
_SAMPLES_PER_FEATURE = 2


def fitted_shape(evidence: Evidence, supervisor: str, key: str) -> tuple[int, ...]:
    """Of a tensor of the candidate's, or empty. From the safetensors header, so without torch."""
    content = evidence.fitted_state or b""
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return tuple(map(int, header[json.dumps([supervisor, key])]["shape"]))
    except (ValueError, LookupError, TypeError):
        return ()


def thin_fits(grounds: Grounds) -> Iterator[Finding]:
    evidence, candidate = grounds.evidence, grounds.candidate
    for name, model in evidence.models.items():
        at = model.checkpoints.get(leading_checkpoint(evidence.outline, candidate, name) or "")
        if at is None or TRAIN not in model.sets:
            continue
        samples = len(model.sets[TRAIN])
        for supervisor, pair in at.pairs.items():
            spec = grounds.case.supervisors.get(supervisor)
            if not spec or spec.method not in _COVARIANCES or INLIERS not in pair.scores:
                continue
            own = candidate is not None and candidate.model == name
            shape = fitted_shape(evidence, supervisor, _COVARIANCES[spec.method]) if own else ()
            # Only the candidate's fit is kept. But with d features and n samples, an inlier's
            # squared distance is about d n / (n - d), which passes n just where n is below 2 d.
            far = spec.method != "vim" and np.median(np.abs(pair.scores[INLIERS])) > samples
            if samples < _SAMPLES_PER_FEATURE * shape[0] if shape else far:
                features = f"in {shape[0]:,} dimensions" if shape else "of its features"
                yield Finding(
                    "few_training_samples",
                    "medium"
                    if candidate is None or candidate.is_at(name, None, supervisor)
                    else "low",
                    f"`{supervisor}` on `{name}` is fitted on {counted(samples, 'training sample')}"
                    f", too few for a covariance {features}. Its scores then rest on directions "
                    "that those samples hardly span, and can change sharply with others.",
                    model=name,
                    supervisor=supervisor,
                    numbers={"samples": samples} | ({"features": shape[0]} if shape else {}),
                )
