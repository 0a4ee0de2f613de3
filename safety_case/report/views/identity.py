"""What exactly the decision is about."""

from dataclasses import dataclass, replace

from safety_case.assessment.records import Candidate, Threshold
from safety_case.bundle.records import Bundle
from safety_case.phrases import counted, listed
from safety_case.report.drawing.typeface import TABLE_TYPE, shorten
from safety_case.report.views.lookup import scores_at
from safety_case.report.wording import exact_percent, setting

_CHOICES = {
    "last": "the last",
    "best": "the most accurate on the tuning data",
    "name": "named in the case",
}


@dataclass(frozen=True)
class Fact:
    label: str
    text: str
    code: bool = False


def abridged(fact: Fact) -> Fact:
    """As it fits on the first page."""
    return fact if fact.code else replace(fact, text=shorten(fact.text, 140, TABLE_TYPE, lines=2))


def identity(bundle: Bundle) -> tuple[Fact, ...]:
    candidate, evidence = bundle.assessment.candidate, bundle.evidence
    facts = _of_candidate(bundle, candidate) if candidate else _of_study(bundle)
    device = candidate.device if candidate else evidence.device
    if device:
        facts.append(Fact("Device", ", ".join(filter(None, [device, evidence.precision]))))
    elif any(model.from_table for model in evidence.models.values()):
        facts.append(Fact("Device", "not known: the scores were computed elsewhere"))
    else:
        facts.append(Fact("Device", "none: no network ran"))
    return tuple(facts)


def source_of(bundle: Bundle, model: str) -> str:
    """With its arguments, which for a model zoo's factory are what names the network."""
    source, arguments = bundle.evidence.models[model].source, bundle.case.models[model].args
    return f"{source} with {setting(arguments)}" if arguments else source


def _of_candidate(bundle: Bundle, candidate: Candidate) -> list[Fact]:
    model = bundle.evidence.models.get(candidate.model)
    scores = scores_at(bundle, candidate.model, candidate.checkpoint)
    spec = bundle.case.supervisors.get(candidate.supervisor)
    method = f" (method {spec.method})" if spec and spec.method != candidate.supervisor else ""
    members = f", combining {listed(spec.members, most=None)}" if spec and spec.members else ""
    facts = [
        Fact(
            "Model",
            candidate.model + (f", from {source_of(bundle, candidate.model)}" if model else ""),
        ),
        Fact("Checkpoint", f"{candidate.checkpoint} ({_CHOICES[candidate.chosen_by]})"),
        Fact("Weights SHA-256", candidate.weights_digest or "not known", code=True),
    ]
    if candidate.file_digest:
        facts.append(Fact("File SHA-256", candidate.file_digest, code=True))
    if model and model.from_table and model.source_digest:
        facts.append(Fact("Table SHA-256", model.source_digest, code=True))
    known = scores is not None and model is not None and not model.from_table
    facts += [
        Fact("Supervisor", candidate.supervisor + method + members),
        Fact("Parameters", setting(candidate.parameters) or ("none" if known else "not known")),
        Fact("Threshold", _threshold(bundle, candidate)),
    ]
    if scores and scores.rewrites:
        facts.append(Fact("Network rewrite", f"{', '.join(scores.rewrites)}; see section 4"))
    if (trial := bundle.evidence.guard) and scores:
        tried = f"repeated the scores of {counted(trial.images, 'image')}, alone and in batches"
        origin = "from the checked cache" if scores.cached else "computed in this run"
        facts.append(Fact("Guard", "failed its trial" if trial.error else tried))
        facts.append(
            Fact("Scores", origin + (" (--safety-fresh)" if bundle.evidence.fresh else ""))
        )
    return facts


def cache_use(bundle: Bundle, model: str) -> str | None:
    """None for a bundle from before the cache was checked, which does not say."""
    scores = bundle.evidence.models[model]
    if not bundle.evidence.check_passes:
        return None
    text = "Not used: every score was computed in this run."
    if cached := sum(checkpoint.cached for checkpoint in scores.checkpoints.values()):
        text = (
            f"Used at {cached:,} of {counted(len(scores.checkpoints), 'checkpoint')}, once a new "
            "random sample of every set had given the same results."
        )
    if scores.stale_cache:
        text += f" The cache was stale and was dropped: {scores.stale_cache}."
    fresh = " With --safety-fresh, no blocking check rests on a cached score."
    return text + (fresh if bundle.evidence.fresh else "")


def _threshold(bundle: Bundle, candidate: Candidate) -> str:
    pair = (candidate.model, candidate.checkpoint, candidate.supervisor)
    found = threshold_of(bundle, *pair)
    if candidate.threshold is None:
        return f"none: {found.error}" if found and found.error else "none was set"
    rule = f"; {threshold_origin(found)}" if found else ""
    return f"accept below {candidate.threshold!r}{rule}"


def threshold_of(bundle: Bundle, model: str, checkpoint: str, supervisor: str) -> Threshold | None:
    for each in bundle.assessment.thresholds:
        if (each.model, each.checkpoint, each.supervisor) == (model, checkpoint, supervisor):
            return each
    return None


def threshold_origin(threshold: Threshold) -> str:
    if threshold.false_rejection_rate is None:
        return "given in the case"
    groups = f" in {counted(threshold.groups, 'group')}" if threshold.groups else ""
    return (
        f"calibrated on {counted(threshold.samples, 'inlier')}{groups} "
        f"to reject {exact_percent(threshold.false_rejection_rate)}"
    )


def _of_study(bundle: Bundle) -> list[Fact]:
    outline = bundle.evidence.outline
    supervisors = dict.fromkeys(name for each in outline.values() for name in each.supervisors)
    datasets = dict.fromkeys(name for each in outline.values() for name in each.datasets)
    declared = bundle.case.release is not None
    facts = [
        Fact(
            "Candidate",
            "Declared in the case, but the run could not tell which checkpoint it is."
            if declared
            else "None. The case declares no release, so this report clears no particular "
            "weights or threshold for deployment.",
        ),
        Fact(
            "Models",
            listed(
                (
                    f"{name} ({counted(len(each.checkpoints), 'checkpoint')})"
                    for name, each in outline.items()
                ),
                most=None,
            ),
        ),
        Fact("Supervisors", listed(supervisors, most=None) or "none"),
        Fact("Outlier sets", listed(datasets, most=None) or "none"),
    ]
    models = bundle.evidence.models.values()
    checkpoints = [scores for model in models for scores in model.checkpoints.values()]
    if len(checkpoints) == 1 and checkpoints[0].weights_digest:
        facts.append(Fact("Weights SHA-256", checkpoints[0].weights_digest, code=True))
    return facts
