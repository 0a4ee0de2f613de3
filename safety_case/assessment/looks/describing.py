"""Describes a run as a `Look`: its samples, its candidate and its limits.

`look_of` does so before any check is judged, since the bounds depend on the earlier looks that this
one matches. `with_verdicts` then adds how the checks came out.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.context import RunContext
from safety_case.assessment.looks.records import (
    Assumed,
    Extent,
    Limit,
    Look,
    Quantity,
    Subject,
    Term,
)
from safety_case.assessment.looks.samples import LARGEST, pair_marks, scrambled, seen_in, traces
from safety_case.assessment.plan import PlannedCheck, limits_harm, metric_of
from safety_case.assessment.records import Candidate, CheckResult, RunFacts
from safety_case.assessment.scope import check_scope, clauses_of
from safety_case.assessment.selections import all_scores, repeat_count, sample_set
from safety_case.assessment.waivers import scope_of
from safety_case.case import Case, Requirement, Where, conditions_of, in_words
from safety_case.data import SampleSet
from safety_case.errors import MeasurementError
from safety_case.files import digest_of
from safety_case.metrics.catalogue import SILENT_ERRORS
from safety_case.names import COMPETENCE, COMPLETENESS, COVERAGE, INDEPENDENCE, INLIERS, grouped
from safety_case.scoring import Evidence
from safety_case.tasks import UNSEEN

_ROUNDING = 1e-3
"""How far another device may move a score, in standard deviations of the scores."""
_MARKS = 16
_OF_THE_RECIPE = {"input", "alarm", "min_confidence", "args", "output", "features"}
"""The keys of a model in the case file that change its scores."""
_Judged = tuple[PlannedCheck, CheckResult | None]


def look_of(context: RunContext, blocking: Sequence[PlannedCheck], facts: RunFacts) -> Look:
    """The look of a run before any verdict. Where nothing was scored, its candidate is blank."""
    case, evidence, release = context.case, context.evidence, context.release
    subject = _every_pair(evidence) if case.release is None else _candidate(context)
    model = evidence.models.get(release.model) if release else None
    sets = model.sets if model else {}
    specified = [item.id for item in case.specified.items] if case.specified else []
    return Look(
        run=facts.past.run if facts.past else "",
        case=case.name,
        date=facts.date,
        decision="incomplete",
        candidate=subject or (Subject(**vars(release)) if release else Subject()),
        limits=tuple(_limit(context, some, facts) for some in _by_limit(blocking).values()),
        threshold_rule=case.threshold_rule.typed,
        seed=case.data.split.seed if case.data.split else None,
        attempts=case.attempts,
        samples=seen_in(scored_sets(evidence), "verify"),
        extents={name: _extent(one.images, len(one)) for name, one in sets.items()},
        traces=traces(evidence, release, "verify"),
        shown=tuple(pair_marks(case, evidence)),
        dangers=(*case.hazards, *conditions_of(case.hazards, case.hazards), *specified),
    )


def _extent(images: SampleSet, samples: int) -> Extent:
    numbers = images.group_numbers
    units = len(images) - repeat_count(images) if numbers is None else int(numbers.max()) + 1
    return Extent(samples, len(images), units)


def _faulty(evidence: Evidence, name: str) -> int:
    """At most how many of a set's images `independence` and `completeness` have objected to."""
    sets = [one for one in evidence.sets if one.name == name]
    of_tables = (one for model in evidence.models.values() for one in model.overlaps)
    overlaps = [
        one.count * (max(x.images.largest_group for x in sets) if one.kind == "group" else 1)
        for one in (*evidence.overlaps, *of_tables)
        if name in {sighting.dataset for sighting in one.examples[0]}
    ]
    copies = (int(x.images.near_copies.sum()) for x in sets if x.images.near_copies is not None)
    unjudged = (sum(x.count for x in one.unjudged) for one in sets)
    return sum(overlaps) + max(copies, default=0) + max(unjudged, default=0)


def with_verdicts(context: RunContext, look: Look, judged: Sequence[_Judged]) -> Look | None:
    """The look with how its blocking checks came out. A `test:` that has not run has no result.

    None where the run is no look, because it showed nothing of its candidate.
    """
    case, results = context.case, {check.id: result for check, result in judged if result}
    verdicts = {result and result.verdict for check, result in judged if check.requirement}
    if not (look.candidate.weights or look.candidate.recipe) or verdicts == {"error"}:
        return None
    limits, short_sets = [], list[str]()
    together = _by_limit([check for check, _ in judged]).values()
    for planned, checks in zip(look.limits, together, strict=True):
        limit = _with_outcome(planned, [results[x.id] for x in checks if x.id in results])
        limits.append(limit)
        if limit.fell_short and checks[0].requirement:
            short_sets += sets_read(case, checks[0])
    failed = [one for one in results.values() if one.is_built_in and one.stands_in_the_way]
    for result in failed:
        if result.kind in (COVERAGE, COMPETENCE):
            short_sets += (fault.dataset for fault in result.faults if fault.dataset)
    extents = look.extents
    if any(one.kind in (INDEPENDENCE, COMPLETENESS) for one in failed):
        extents = {
            name: replace(x, spare=_faulty(context.evidence, name)) for name, x in extents.items()
        }
    return replace(
        look,
        limits=tuple(limits),
        extents=extents,
        faulted=tuple(one.kind for one in failed if one.verdict == "fail"),
        short_sets=tuple(name for name in dict.fromkeys(short_sets) if name in extents),
    )


def _with_outcome(limit: Limit, results: list[CheckResult]) -> Limit:
    """The limit with how its checks came out, and with only those slices that fell short."""
    measured = [result for result in results if result.verdict != "error"]
    unmet = {part.name for result in measured for part in result.slices if part.verdict != "pass"}
    if any(result.verdict != "pass" for result in measured):
        unmet.add("")
    slices = {
        name: {part: size for part, size in sizes.items() if part in unmet}
        for name, sizes in limit.slices.items()
    }
    if not measured:
        return replace(limit, slices=slices, broken=bool(results))
    met = not any(result.stands_in_the_way for result in measured)
    passed = all(result.verdict == "pass" for result in measured)
    return replace(limit, slices=slices, met=met, passed=passed)


def _by_limit(checks: Sequence[PlannedCheck]) -> dict[object, list[PlannedCheck]]:
    """Groups the checks by requirement and set. Each group becomes one `Limit`."""
    limited = (check for check in checks if check.requirement or check.built_in == INDEPENDENCE)
    return grouped(limited, lambda check: (check.requirement_id, check.dataset))


def scored_sets(evidence: Evidence) -> list[SampleSet]:
    """The sets on which any pair has scores, each with a row for each image."""
    found = (
        model.sets[name].images
        for model in evidence.models.values()
        for at in model.checkpoints.values()
        for pair in at.pairs.values()
        for name in pair.scores
    )
    return list(dict.fromkeys(found))


def _candidate(context: RunContext) -> Subject | None:
    """Describes the release candidate by its weights and scores. None where it gave no score."""
    candidate = context.candidate
    if candidate is None:
        return None
    scores = dict(_verified(context.evidence, *candidate.pair))
    if not scores:
        return None
    case, model = context.case, context.evidence.models[candidate.model]
    together = np.hstack([*scores.values()])
    means = {name: float(own.mean()) for name, own in scores.items()}
    spec, split = case.models[candidate.model], case.data.split
    settings = [
        spec.model_dump(include=_OF_THE_RECIPE, exclude_defaults=True),
        split and (split.tune, split.calibrate),
    ]
    code = None if model.from_table else model.source_digest
    subject = Subject(
        *candidate.pair,
        weights=candidate.weights_digest or "",
        parameters=dict(candidate.parameters),
        threshold=candidate.threshold,
        mean_scores=tuple(sorted(means.values())),
        rounding=_ROUNDING * float(together.std()),
        recipe=digest_of(candidate.weights_digest, candidate.parameters, code, settings),
        means=means,
    )
    if not model.from_table:
        return subject
    del scores  # A table may have millions of rows, which are sorted below.
    predictions = model.checkpoints[candidate.checkpoint].predictions
    classes = (
        np.bincount(values[values >= 0]).tolist() for _, values in sorted(predictions.items())
    )
    # In single precision, since scores that we compute from logits differ in their last digits.
    results = hashlib.sha256(np.sort(together).astype("<f4").tobytes()).hexdigest()
    # Asked for counts, NumPy sorts. Otherwise it hashes, which takes ten times as long.
    hashes, _ = np.unique(scrambled(together), return_counts=True)
    return replace(
        subject,
        weights=digest_of(subject.weights, results, *classes),
        marks=tuple(hashes[:_MARKS].tolist()),
        results=results,
        artifact=candidate.weights_digest,
    )


def _verified(
    evidence: Evidence, model: str, checkpoint: str, supervisor: str
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """A pair's verification scores on each set, clipped so that their mean is finite."""
    if model not in evidence.models:
        return
    for name, samples in evidence.models[model].sets.items():
        with suppress(MeasurementError):
            if samples.verify.any():
                scores = all_scores(evidence, model, checkpoint, supervisor, name)
                rows = samples.verify & (scores > UNSEEN) if samples.scenes else samples.verify
                yield name, np.clip(scores[rows], -LARGEST, LARGEST) if rows.any() else np.zeros(1)


def _every_pair(evidence: Evidence) -> Subject | None:
    """What a case without a candidate judges: all its pairs together. None without any score."""
    pairs = sorted(
        digest_of(at.weights_digest or model.source_digest, name, pair.parameters)
        for key, model in evidence.models.items()
        for at in model.checkpoints.values()
        for name, pair in at.pairs.items()
        if pair.scores and not evidence.outline[key].shipped
    )
    return Subject(weights=digest_of(pairs)) if pairs else None


def stated_limit(
    requirement: Requirement, dataset: str | None = None, part: Where | None = None
) -> Limit:
    """What a requirement asks, as far as its own keys say, and the `part` that its condition is."""
    expression = requirement.check
    name, form = (expression.metric, expression.form) if expression else (requirement.test, "value")
    scope = "; ".join(filter(None, [*in_words(part or {}), requirement.scope])) or None
    quantity = Quantity(name or "", form, dataset, requirement.slice, requirement.against, scope)
    if expression is None:
        return Limit(requirement.id, quantity)
    return Limit(
        requirement.id, quantity, expression.comparator, expression.limit, requirement.confidence
    )


def _limit(context: RunContext, checks: list[PlannedCheck], facts: RunFacts) -> Limit:
    """The limit that the blocking checks of one requirement on one set share."""
    case, check = context.case, checks[0]
    name, requirement = check.requirement_id, check.requirement
    waivers = tuple(sorted(scope_of(one) for one in case.waivers if one.requirement == name))
    if requirement is None:
        return Limit(name, Quantity(name), waivers=waivers)
    return replace(
        stated_limit(requirement, check.dataset, case.data.part(check.dataset)),
        checks=sum(len(one.span) or 1 for one in checks),
        assumed=tuple(_assumed(case, requirement)),
        waivers=waivers,
        terms=tuple(_terms(context, requirement, check, facts)),
        slices=dict(_slice_sizes(context, requirement, check)),
    )


def _slice_sizes(
    context: RunContext, requirement: Requirement, check: PlannedCheck
) -> Iterator[tuple[str, dict[str, int]]]:
    """For each set, how many of its samples each slice has, and under no name its `where`."""
    metric, named = metric_of(requirement), partial(sample_set, context.evidence, check.model or "")
    if limits_harm(requirement):
        parts_of_inliers = filter(context.case.data.part, check.datasets(context.case))
        with suppress(MeasurementError):
            scopes = [check_scope(context.case, named, SILENT_ERRORS, x) for x in parts_of_inliers]
            if scopes:
                yield INLIERS, {"": sum(x.size(x.narrowed(x.everything())) for x in scopes)}
    if metric is None or not (
        requirement.slice or clauses_of(context.case, requirement, check.dataset)
    ):
        return
    with suppress(MeasurementError):
        scope = check_scope(
            context.case, named, metric.on(check.dataset), check.dataset, requirement
        )
        whole = scope.narrowed(scope.everything())
        parts = scope.divided(whole, requirement.slice_by) if requirement.slice else {"": whole}
        for samples, other in zip(scope.sides, ("outliers", "inliers"), strict=True):
            if samples is not None:
                alone: Any = {other: None}
                yield samples.name, {x: scope.size(replace(parts[x], **alone)) for x in parts}


def sets_read(case: Case, check: PlannedCheck) -> list[str]:
    """The names of the sets whose scores enter a check."""
    metric = metric_of(check.requirement) if check.requirement else None
    sides = [case.data.sides(name) for name in check.datasets(case) if name]
    read = [outliers or inliers for inliers, outliers in sides]
    if check.requirement and metric and metric.on(check.dataset).needs_inliers:
        of_a_condition = check.requirement.conditions and check.requirement.against != INLIERS
        read += [] if of_a_condition else [INLIERS]
    return list(dict.fromkeys(read))


def _terms(
    context: RunContext, requirement: Requirement, check: PlannedCheck, facts: RunFacts
) -> Iterator[Term]:
    """The settings outside a requirement that could be changed to make it easier to meet."""
    case = context.case
    if requirement.test:
        yield Term("test", facts.test_sources.get(requirement.id, ""))
        return
    yield Term("weight", case.data.weight)
    for name in (INLIERS, *filter(None, check.datasets(case))):
        source = case.data.source(name)
        yield Term("largest_group", str(source.largest_group), name)
        made = source.generator, source.corruption, source.corruption and source.severity
        # A limit's own scope has its condition, but `harm_rate` reads several.
        yield Term("made", digest_of((*made, *in_words(case.data.part(name))))[:16], name)
    if case.task == "segmentation":
        metric = metric_of(requirement)
        for name in sets_read(case, check):
            source = case.data.source(name)
            yield Term("anomaly", str(sorted(source.anomaly)), name)
            if metric and metric.family == "pooled":
                yield Term("ignore", str(sorted(source.ignore)), name)
                yield Term("mask_values", str(source.mask_values), name)
    if requirement.needs_baseline and context.baseline:
        yield Term(
            "baseline", candidate_digest(context.baseline.candidate, context.baseline.evidence)
        )
    other = context.evidence.models.get(requirement.against or "")
    if other and other.checkpoints:
        weights = [at.weights_digest for at in other.checkpoints.values()]
        yield Term("against", digest_of(other.source_digest, weights)[:16])
    if requirement.other_model:
        shipped = context.evidence.outline[requirement.other_model].shipped
        yield Term("release", shipped.manifest_digest[:16] if shipped else "")


def candidate_digest(candidate: Candidate | None, evidence: Evidence) -> str:
    """A digest that two runs share if they judged the same weights or table in the same way."""
    sources = {name: model.source_digest for name, model in evidence.models.items()}
    if candidate is None:
        return digest_of(sources)[:16]
    own = candidate.pair, candidate.weights_digest, candidate.parameters
    return digest_of(own, sources.get(candidate.model), f"{candidate.threshold or 0:.4g}")[:16]


def _assumed(case: Case, requirement: Requirement) -> Iterator[Assumed]:
    metric = metric_of(requirement)
    if metric and metric.family == "harm_rate":
        for name, condition in conditions_of(case.hazards, requirement.mitigates).items():
            for dataset in case.budgeted(name) or [""]:
                yield Assumed(condition.exposure, name, dataset or None)
    elif metric and "coverage" in metric.family:
        yield Assumed(case.data.outlier_share)
