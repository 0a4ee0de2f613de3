"""Section 4: the data and the models, and then the metrics, bounds, supervisors and searches."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from safety_case.assessment import (
    CLASS,
    CheckResult,
    Selection,
    check_scope,
    class_name,
    known_metric,
    label_names,
    threshold_of,
)
from safety_case.bundle import Bundle
from safety_case.case import Model, SupervisorSpec, in_words
from safety_case.data import Mask, Overlap, SampleSet
from safety_case.errors import MeasurementError
from safety_case.guard import FrameSizes
from safety_case.metrics import BOUND_METHODS, Metric, harm
from safety_case.metrics.catalogue import OF_SCENES
from safety_case.metrics.observations import group_count
from safety_case.names import INLIERS, folded, grouped, natural_order
from safety_case.phrases import MISSING, counted, exact_percent, listed, percent
from safety_case.report.drawing.svg import column_width
from safety_case.report.views.lookup import (
    is_table,
    metrics_in_use,
    quality_of,
    scores_at,
    shown_checkpoint,
    used_parameters,
    words_of,
)
from safety_case.report.views.parts import (
    Fact,
    Paragraph,
    facts_of,
    joined,
    parameter,
    score,
    setting,
)
from safety_case.report.views.scope import source_of
from safety_case.scoring import CheckpointScores, PairScores
from safety_case.tasks import UNSEEN

_KINDS = {"train": "training", "inlier": "inliers", "outlier": "outliers"}
_ROLES = {"verify": "never seen in tuning", "tune": "for tuning only"}
_OVERLAPS = {"exact": "Same pixels", "near": "Near-duplicates", "group": "Shared groups"}
_MOST_FILES, _MOST_VALUES = 8, 12


class Count:
    """The numbers of samples and of groups in one part of a set."""

    def __init__(self, samples: SampleSet, part: Mask) -> None:
        self.samples = f"{int(part.sum()):,}" if part.any() else MISSING
        numbers = samples.group_numbers
        groups = None if numbers is None else group_count(numbers[part])
        self.groups = f"[{groups:,}]" if groups else ""


class SetRow:
    def __init__(self, bundle: Bundle, samples: SampleSet) -> None:
        source = bundle.case.data.ood.get(samples.name)
        role = _ROLES.get(source.role or "") if source else None
        origin = f"made from {samples.derived_from}" if samples.derived_from else None
        self.name, self.digest = samples.name, samples.digest
        # The omissions of scenes have a table of their own.
        omissions = [] if samples.scenes else samples.omissions
        self.source = "; ".join([samples.source, *omissions])
        is_condition = samples.name in bundle.case.data.condition_sets
        self.role = joined(
            "a condition" if is_condition else _KINDS[samples.kind], role, origin, by=", "
        )
        self.role = joined(self.role, _some_users(bundle, samples), by="; ")
        parts = (np.ones(len(samples), dtype=bool), samples.tune, samples.calibrate, samples.verify)
        self.counts = [Count(samples, part) for part in parts]
        """The counts in all, and then for tuning, calibration and verification."""
        self.sheet = _sheet(bundle, samples)


def _sheet(bundle: Bundle, samples: SampleSet) -> tuple[Fact, ...]:
    """A set's data sheet: what the case says of it, and its counts by class and by condition."""
    data = bundle.case.data
    source, said = data.source(samples.name), _said_of(bundle, samples.name)
    # The names of groups may be patients', and the labels' column repeats the classes.
    private = {folded(name) for name in (*source.group, source.label or "")}
    columns = {k: x for k, x in samples.annotations.items() if folded(k) not in private}
    if samples.labels is not None:
        columns = {CLASS: label_names(samples, samples.labels)} | columns
    part = samples.verify if samples.verify.any() else np.ones(len(samples), dtype=bool)
    for column, values in columns.items():
        counts = Counter(values[part].tolist())
        every = {*counts, *values[~part].tolist()}
        if len(every) > 1 and (column == CLASS or len(every) <= _MOST_VALUES):
            said.append((f"By {column}", _tallied(sorted(every, key=natural_order), counts)))
    model = _users(bundle, samples)[0]
    at = scores_at(bundle, model, shown_checkpoint(bundle, model))
    if at and samples.kind == "inlier" and "labelled" in at.tallies.get(samples.name, {}):
        found = np.count_nonzero(at.tallies[samples.name]["labelled"][part], axis=0).tolist()
        images = Counter({class_name(samples, label): count for label, count in enumerate(found)})
        said.append(("Images with each class", _tallied(list(images), images)))
    for name in filter(data.part, data.conditions if samples.name == INLIERS else ()):
        where = "; ".join(in_words(data.part(name)))
        said += [(f"Condition {name}", where + _size_of_part(bundle, samples, name))]
        said += [(f"{label} ({name})", text) for label, text in _said_of(bundle, name)]
    return facts_of(*said)


def _said_of(bundle: Bundle, name: str) -> list[tuple[str, str | None]]:
    """The sheet of a set in the case, unless an earlier set has the same, and what it covers."""
    data = bundle.case.data
    source = data.source(name)
    said = [(key.capitalize(), text) for key, text in source.sheet or ()]
    alike = (
        one.name for one in bundle.evidence.sets if data.source(one.name).sheet == source.sheet
    )
    if source.sheet and (first := next(alike, name)) != name:
        said = [("Sheet", f"as for {first}")]
    return [*said, ("Covers", listed(source.covers, most=None))]


def _tallied(names: list[str], counts: Counter[str]) -> str:
    """Each name with its count. Of very many, only the rarest, which bound the least."""
    rarest = sorted(names, key=counts.__getitem__)[:_MOST_VALUES]
    each = [f"{name or 'blank'}\u00a0({counts[name]:,})" for name in names if name in rarest]
    if more := len(names) - len(rarest):
        each.append(f"{more:,} commoner ones (up to {max(counts.values()):,})")
    return listed(each, most=None)


def _size_of_part(bundle: Bundle, inliers: SampleSet, condition: str) -> str:
    """How many verification samples a condition selects among the inliers, in parentheses."""
    with suppress(MeasurementError):
        scope = check_scope(
            bundle.case, lambda _: inliers, known_metric("false_rejection_rate"), condition
        )
        return f" ({scope.narrowed(Selection(np.flatnonzero(inliers.verify), None)).counts[0]:,})"
    return ""


class ScenesRow:
    """A set of scenes: its numbers of images, groups and objects, and what gave no sample."""

    def __init__(self, bundle: Bundle, samples: SampleSet) -> None:
        images = samples.images
        self.name, self.users = samples.name, _some_users(bundle, samples)
        objects = MISSING if samples.labels is None else f"{len(samples):,}"
        self.counts = f"{len(images):,}", f"{len(np.unique(images.units)):,}", objects
        """The images, groups and objects. An image without a group counts as a group."""
        self.omissions = list(samples.omissions)
        if samples.name == INLIERS:
            for model in _users(bundle, samples):
                self.omissions += _unseen_inliers(bundle, model)


def _unseen_inliers(bundle: Bundle, model: str) -> Iterator[str]:
    """A line on the known objects that got no box from the model, if there are any."""
    at = scores_at(bundle, model, shown_checkpoint(bundle, model))
    if at is None:
        return
    scored = [pair.scores[INLIERS] for pair in at.pairs.values() if INLIERS in pair.scores]
    if scored and (unseen := np.count_nonzero(scored[0] <= UNSEEN)):
        yield f"known objects unseen by {model} at {at.name}: {unseen:,}"


class OverlapRow:
    def __init__(self, overlap: Overlap) -> None:
        self.kind, self.count = _OVERLAPS[overlap.kind], f"{overlap.count:,}"
        self.examples = [" and ".join(one.text() for one in pair) for pair in overlap.examples[:3]]


class ModelFacts:
    """One model's table of facts, such as its files, preprocessing and use of the cache."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        self.name = name
        self.facts = [*_model_facts(bundle, name), *_how_it_ran(bundle, name)]


class ParagraphFact(NamedTuple):
    """A row of a table of facts whose text is a paragraph."""

    label: str
    text: Paragraph
    code: bool = False


class DataView:
    """The first half of section 4: the data sets, their overlaps and the models."""

    def __init__(self, bundle: Bundle) -> None:
        models, every_set = bundle.evidence.models, bundle.evidence.sets
        checks, distinct = bundle.assessment.checks, {_which(one): one for one in every_set}
        self.split = _split(bundle)
        self.sets = [SetRow(bundle, samples) for samples in distinct.values()]
        self.scenes = [ScenesRow(bundle, one) for one in distinct.values() if one.scenes]
        self.name_width = column_width((samples.name for samples in every_set), least=33, most=41)
        self.grouped = any(samples.groups is not None for samples in every_set)
        self.by_group = bundle.case.data.weight == "group"
        self.overlaps = [OverlapRow(overlap) for overlap in bundle.evidence.overlaps]
        unread = any(c.kind == "independence" and c.verdict == "error" for c in checks)
        self.compared_pixels = not unread and any(s.fingerprints is not None for s in every_set)
        self.has_table = any(is_table(bundle, name) for name in models)
        self.models = [ModelFacts(bundle, name) for name in bundle.case.models]


def _which(samples: SampleSet) -> tuple[str, str, str]:
    """What tells a set from another model's set of the same name."""
    return samples.name, samples.source, samples.digest


def _users(bundle: Bundle, samples: SampleSet) -> list[str]:
    """The models that were scored on this set."""
    models = bundle.evidence.models
    return [x for x in models if _which(samples) in map(_which, models[x].sets.values())]


def _some_users(bundle: Bundle, samples: SampleSet) -> str:
    """Name the models that use a set, unless all do."""
    users = _users(bundle, samples)
    return f"for {listed(users, most=None)}" if len(users) < len(bundle.evidence.models) else ""


def _split(bundle: Bundle) -> Paragraph:
    split = bundle.case.data.split
    if split is None:
        return Paragraph("no_split")
    tune, calibrate = exact_percent(split.tune), exact_percent(split.calibrate)
    return Paragraph("split", seed=split.seed, tune=tune, calibrate=calibrate)


def _model_facts(bundle: Bundle, name: str) -> tuple[Fact, ...]:
    scores = bundle.evidence.models.get(name)
    if scores is None:
        return (Fact("Not scored", "The run stopped before this model was scored."),)
    spec = bundle.case.models[name]
    lead = scores_at(bundle, name, shown_checkpoint(bundle, name))
    files = {}
    if lead and lead.file and (spec.file or spec.artifact):
        files = {lead.file: lead.file_digest, **lead.external}
    words = words_of(bundle)
    kind = words.stored if scores.from_table else "File" if spec.file else "Factory"
    shipped = bundle.evidence.outline[name].shipped
    release = f"{shipped.run} of {shipped.case}, which it runs as it shipped" if shipped else None
    return facts_of(
        (kind, source_of(bundle, name)),
        ("Release", release),
        *(
            ("Artifact" if spec.artifact else "Assessed", f"{file}, SHA-256 {digest}")
            for file, digest in list(files.items())[:_MOST_FILES]
        ),
        ("Runtime", lead.runtime if lead else None),
        ("Outputs", None if spec.output_kind == "logits" else spec.output_kind.replace("_", "-")),
        (words.stored_digest if scores.from_table else "Code SHA-256", scores.source_digest),
        *(("Depends on", file) for file in dependency_lines(scores.dependencies)),
        *((fact.label, fact.text) for fact in input_facts(bundle, name)),
        ("Not scored", scores.error),
    )


def input_facts(bundle: Bundle, model: str) -> tuple[Fact, ...]:
    """How a model's inputs were prepared and its outputs read, which a product must repeat."""
    scores = bundle.evidence.models.get(model)
    if scores is None:
        return ()
    return facts_of(
        ("Preprocessing", _preprocessing(bundle, model) if scores.preprocessing else None),
        *_unit_settings(bundle.case.models[model]),
        ("Frames", _frames(bundle, model)),
    )


def dependency_lines(digests: dict[str, str]) -> list[str]:
    """A line for each of the first files under a `depends_on`."""
    lines = [f"{file}, SHA-256 {digest}" for file, digest in digests.items()]
    more = len(lines) - _MOST_FILES
    if more > 0:
        lines[_MOST_FILES:] = [f"{counted(more, 'more file')}, listed in scores.json"]
    return lines


def _unit_settings(spec: Model) -> list[tuple[str, str]]:
    alarm = spec.alarm
    return {
        "segmentation": [
            ("Alarm patch", f"{alarm.patch:,} × {alarm.patch:,} pixels"),
            ("Alarm min_area", counted(alarm.min_area, "pixel")),
            ("Alarm region", alarm.region or "the whole image"),
        ],
        "detection": [("min_confidence", parameter(spec.min_confidence))],
    }.get(spec.task, [])


def _frames(bundle: Bundle, model: str) -> str | None:
    sets = [one for one in bundle.evidence.models[model].sets.values() if one.scenes]
    if bundle.case.task != "segmentation" or not any(one.verify.any() for one in sets):
        return None
    return f"{FrameSizes.verified_on(sets)}. The evidence holds for no other size."


def _preprocessing(bundle: Bundle, model: str) -> str:
    steps, spec = bundle.evidence.models[model].preprocessing, bundle.case.models[model].input
    mean, std = (", ".join(map(parameter, each)) for each in (spec.mean, spec.std))
    more = "; channels reversed to BGR" if spec.order == "bgr" else ""
    more += "" if spec.scale == 1 else f"; multiplied by {parameter(spec.scale)}"
    origin = bundle.case.models[model].input_from
    taken = f"; all taken from {origin.replace('`', '')}" if origin else ""
    return f"{steps}{more}; normalised with mean {mean} and deviation {std}{taken}"


def _how_it_ran(bundle: Bundle, model: str) -> Iterator[ParagraphFact]:
    """The rows on rewrites of the network, its export and the cache, where each applies."""
    evidence, candidate = bundle.evidence, bundle.assessment.candidate
    scores = evidence.models.get(model)
    if scores is None or scores.from_table or not scores.checkpoints:
        return
    if candidate and candidate.model != model:
        candidate = None
    checkpoints = list(scores.checkpoints.values())
    if not bundle.case.models[model].file:
        shipped = [at for at in checkpoints if candidate and at.name == candidate.checkpoint]
        yield ParagraphFact("Network rewrite", _rewrites(checkpoints, shipped))
    if candidate and evidence.export:
        text = Paragraph(
            "exported_guard",
            file=bundle.guard_file,
            supervisor=candidate.supervisor,
            scores=f"{evidence.export.images:,}",
            runtime=evidence.export.runtime,
        )
        yield ParagraphFact("Exported guard", text)
    # A bundle from before the cache was checked does not say how it was used.
    if evidence.check_passes:
        text = Paragraph(
            "cache_use",
            cached=sum(at.cached for at in checkpoints),
            checkpoints=len(checkpoints),
            stale=scores.stale_cache,
            fresh=evidence.fresh,
        )
        yield ParagraphFact("Cache", text)


def _rewrites(checkpoints: list[CheckpointScores], shipped: list[CheckpointScores]) -> Paragraph:
    """`shipped` holds the candidate's checkpoint, if it is one of these."""
    rewritten = [at for at in checkpoints if at.rewrites]
    example = ([at for at in shipped if at.rewrites] or rewritten or checkpoints)[-1]
    return Paragraph(
        "rewrites",
        rewritten=len(rewritten),
        checkpoints=len(checkpoints),
        kinds=[kind for at in rewritten for kind in at.rewrites],
        example=example.name,
        note=example.rewrite_note,
        candidate_as_written=any(not at.rewrites for at in shipped),
    )


_RIGOUR = {
    "exact": "proved",
    "simulated": "checked by simulation, not proved",
    "approximate": "approximate (≈): may pass more often than stated",
}


class MetricRow:
    def __init__(self, metric: Metric) -> None:
        self.name, self.title, self.definition = metric.name, metric.title, metric.definition
        self.better = "higher" if metric.higher_is_better else "lower"


class BoundRow:
    def __init__(self, checks: list[CheckResult]) -> None:
        first = checks[0]
        self.metrics = ", ".join(dict.fromkeys(check.quantity for check in checks))
        self.method = f"{first.bound}, version\u00a0{first.bound_version}"
        self.description = {**BOUND_METHODS, harm.METHOD: harm.DESCRIPTION}.get(
            first.bound or "", ""
        )
        self.rigour = _RIGOUR[first.rigour or ""]


def _ships(bundle: Bundle, supervisor: str) -> bool:
    candidate = bundle.assessment.candidate
    return candidate is not None and candidate.supervisor == supervisor


def _aside(bundle: Bundle, supervisor: str) -> bool:
    """Whether a supervisor is no part of the candidate, and so is left out of the PDF."""
    if (candidate := bundle.assessment.candidate) is None:
        return False
    spec = bundle.case.supervisors.get(candidate.supervisor)
    return supervisor not in (candidate.supervisor, *(spec.members if spec else ()))


class SupervisorRow:
    def __init__(self, bundle: Bundle, spec: SupervisorSpec) -> None:
        files = (model.files_of(spec.name) for model in bundle.evidence.models.values())
        self.dependencies = dependency_lines(next(filter(None, files), {}))
        self.name, self.known_limits = spec.name, spec.known_limits
        self.ships, self.aside = _ships(bundle, spec.name), _aside(bundle, spec.name)
        self.method = "" if spec.method == spec.name else spec.method
        members = f" It combines {listed(spec.members, most=None)}." if spec.members else ""
        self.description = (spec.description + members).strip()
        ranges = [f"{name} in {_range(each)}" for name, each in spec.grid.items() if len(each) > 1]
        when = "at every checkpoint" if spec.tune_at == "each" else "once for each model"
        self.searched = f"{'; '.join(ranges)}; {when}." if ranges else ""


class SettingRow:
    """One pair's parameters, the search that chose them, and its threshold."""

    def __init__(self, bundle: Bundle, model: str, at: CheckpointScores, supervisor: str) -> None:
        pair = at.pairs[supervisor]
        self.pair = joined(model, at.name) if supervisor == next(iter(at.pairs)) else ""
        self.supervisor, self.aside = supervisor, _aside(bundle, supervisor)
        self.parameters = "not known"
        self.search: str | Paragraph = "not known"
        if pair.parameters or not is_table(bundle, model):
            used = used_parameters(bundle, model, at.name, supervisor, pair.parameters)
            self.parameters = setting(used) or "none"
            self.search = _search(bundle, model, supervisor, pair)
        found = threshold_of(bundle.assessment.thresholds, model, at.name, supervisor)
        self.threshold = MISSING if found is None or found.value is None else score(found.value)


class MethodView:
    """The second half of section 4: how scores became verdicts."""

    def __init__(self, bundle: Bundle) -> None:
        case = bundle.case
        rates = bundle.facts.methods.candidate
        of_task = (one.name for one in OF_SCENES)
        names = dict.fromkeys([quality_of(bundle), *rates, *metrics_in_use(bundle), *of_task])
        used = {one.metric for one in bundle.assessment.measurements if one.value is not None}
        limited = {one.check.metric for one in case.requirements if one.check}
        used |= limited
        self.metrics = [MetricRow(known_metric(name)) for name in names if name in used]
        self.coverage = any("coverage" in known_metric(name).family for name in used)
        self.limits_coverage = any("coverage" in known_metric(name).family for name in limited)
        """Whether any figure, and any limit, depends on the share of outliers that is assumed."""
        bounded = (c for c in bundle.assessment.checks if c.bound and c.rigour and c.confidence)
        alike = grouped(bounded, lambda check: (check.bound, check.bound_version, check.rigour))
        self.bounds = [BoundRow(checks) for checks in alike.values()]
        bare = (each.id for each in case.requirements if each.check and each.confidence is None)
        self.point_estimates = listed(bare, most=None)
        """The requirements that were judged without a bound."""
        self.supervisors = [SupervisorRow(bundle, spec) for spec in case.supervisors.values()]
        own = (name for each in bundle.evidence.outline.values() for name in each.supervisors)
        self.name_width = column_width(own, least=20, most=37)
        self.calibration = _calibration(bundle)
        self.searched = any(row.searched for row in self.supervisors)
        self.settings = [
            SettingRow(bundle, model, at, supervisor)
            for model in bundle.evidence.outline
            if (at := scores_at(bundle, model, shown_checkpoint(bundle, model)))
            for supervisor in at.pairs
        ]


def _range(values: tuple[object, ...]) -> str:
    if len(values) <= 10:
        return ", ".join(map(parameter, values))
    first, last = map(parameter, (values[0], values[-1]))
    return f"{len(values)} steps from {first} to {last}"


def _calibration(bundle: Bundle) -> Paragraph:
    outline = bundle.evidence.outline
    thresholds = [one for one in bundle.assessment.thresholds if not outline[one.model].shipped]
    given = any(one.is_given for one in thresholds)
    rule = next((one for one in thresholds if not one.is_given), None)
    if rule is None:
        return Paragraph("calibration", given=given, rate=None)
    return Paragraph(
        "calibration",
        given=given,
        rate=exact_percent(rule.miss_rate or rule.false_rejection_rate or 0),
        on_outliers=rule.miss_rate is not None,
        confidence=rule.confidence and exact_percent(rule.confidence),
        risk=rule.confidence and exact_percent(round(1 - rule.confidence, 12)),
    )


def _search(bundle: Bundle, model: str, supervisor: str, pair: PairScores) -> str | Paragraph:
    """How the parameters were chosen. A model's one search may have run at another checkpoint."""
    search, spec = pair.search, bundle.case.supervisors.get(supervisor)
    if search is None and spec and spec.tune_at == "release":
        others = bundle.evidence.models[model].checkpoints.values()
        found = (at.pairs[supervisor].search for at in others if supervisor in at.pairs)
        search = next(filter(None, found), None)
    if search is None:
        return "none"
    scored = [trial for trial in search.trials if trial.auroc is not None]
    aurocs = [trial.auroc or 0.0 for trial in scored]
    return Paragraph(
        "search",
        strategy=search.strategy,
        settings=len(search.trials),
        checkpoint=search.checkpoint,
        datasets=search.datasets,
        lowest=percent(min(aurocs, default=None)),
        highest=percent(max(aurocs, default=None)),
        chosen=[percent(trial.auroc) for trial in scored if trial.parameters == pair.parameters],
        estimated=sum(not trial.exact for trial in scored),
        unfitted=len(search.trials) - len(scored),
    )
