"""The finding that `last` passed over checkpoints whose place in training is unknown."""

from collections.abc import Iterator

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.records import Finding
from safety_case.phrases import quoted


def undated_checkpoints(grounds: Grounds) -> Iterator[Finding]:
    candidate = grounds.candidate
    model = grounds.evidence.models.get(candidate.model) if candidate else None
    if candidate is None or model is None or candidate.chosen_by != "last":
        return
    scored = model.checkpoints
    if candidate.checkpoint not in scored or scored[candidate.checkpoint].epoch is None:
        return
    dated = {at.weights_digest for at in scored.values() if at.epoch is not None} - {None}
    others = (name for name, at in scored.items() if at.weights_digest not in dated)
    if undated := [x for x in others if scored[x].epoch is None and "best" not in x.lower()]:
        yield Finding(
            "undated_checkpoint",
            "high",
            f"`last` is `{candidate.checkpoint}`, which has the highest epoch. The epoch of "
            f"{quoted(undated)} is unknown, and may be later.",
            model=candidate.model,
            checkpoints=tuple(undated),
        )
