"""Section 4, first half: the data."""

from dataclasses import dataclass, replace

import numpy as np

from safety_case.bundle.records import Bundle
from safety_case.data.records import Mask, Overlap, SampleSet, Sighting
from safety_case.phrases import counted, listed
from safety_case.report.drawing.typeface import column_width
from safety_case.report.views.identity import Fact, facts_of, source_of
from safety_case.report.wording import MISSING, exact_percent, joined, parameter

_KINDS = {"train": "training", "inlier": "inliers", "outlier": "outliers"}
_ROLES = {"verify": "never seen in tuning", "tune": "for tuning only"}
_OVERLAPS = {"exact": "Same pixels", "near": "Near-duplicates", "group": "Shared groups"}
_MOST_FILES = 8


@dataclass(frozen=True)
class Count:
    samples: str
    groups: str


@dataclass(frozen=True)
class SetRow:
    name: str
    role: str
    source: str
    digest: str
    counts: tuple[Count, ...]
    """In all, then for tuning, calibration and verification."""


@dataclass(frozen=True)
class OverlapRow:
    kind: str
    count: str
    examples: tuple[str, ...]


@dataclass(frozen=True)
class ModelFacts:
    name: str
    facts: tuple[Fact, ...]


@dataclass(frozen=True)
class DataView:
    split: str
    sets: tuple[SetRow, ...]
    name_width: float
    grouped: bool
    overlaps: tuple[OverlapRow, ...]
    compared_pixels: bool
    has_table: bool
    models: tuple[ModelFacts, ...]


def data_view(bundle: Bundle) -> DataView:
    users: dict[SetRow, list[str]] = {}
    models = bundle.evidence.models
    for model, scores in models.items():
        for samples in scores.sets.values():
            users.setdefault(_set_row(bundle, samples), []).append(model)
    every_set = [samples for scores in models.values() for samples in scores.sets.values()]
    return DataView(
        split=_split(bundle),
        sets=tuple(
            row
            if len(names) == len(models)
            else replace(row, role=f"{row.role}; for {listed(names, most=None)}")
            for row, names in users.items()
        ),
        name_width=column_width((samples.name for samples in every_set), least=33, most=41),
        grouped=any(samples.groups is not None for samples in every_set),
        overlaps=tuple(map(_overlap_row, bundle.evidence.overlaps)),
        compared_pixels=any(samples.fingerprints is not None for samples in every_set)
        and not any(
            c.kind == "independence" and c.verdict == "error" for c in bundle.assessment.checks
        ),
        has_table=any(scores.from_table for scores in models.values()),
        models=tuple(ModelFacts(name, _model_facts(bundle, name)) for name in bundle.case.models),
    )


def _split(bundle: Bundle) -> str:
    split = bundle.case.data.split
    if split is None:
        return (
            "The data is not split: the samples that verify also serve for any tuning and "
            "calibration, so figures that depend on either are optimistic."
        )
    return (
        f"With seed {split.seed}, {exact_percent(split.tune)} of each set is kept for tuning and "
        f"{exact_percent(split.calibrate)} of the inliers for calibration, unless a set has one "
        "role only; the rest verifies. The parts are disjoint and the same for every checkpoint. "
        "Checks use only the verification part."
    )


def _set_row(bundle: Bundle, samples: SampleSet) -> SetRow:
    source = bundle.case.data.ood.get(samples.name)
    role = _ROLES.get(source.role or "") if source else None
    origin = f"made from {samples.derived_from}" if samples.derived_from else None
    parts = (np.ones(len(samples), dtype=bool), samples.tune, samples.calibrate, samples.verify)
    return SetRow(
        name=samples.name,
        role=joined(_KINDS[samples.kind], role, origin, by=", "),
        source=samples.source,
        digest=samples.digest,
        counts=tuple(_count(samples, part) for part in parts),
    )


def _count(samples: SampleSet, part: Mask) -> Count:
    if not part.any():
        return Count(MISSING, "")
    groups = "" if samples.groups is None else f"[{len(np.unique(samples.groups[part])):,}]"
    return Count(f"{int(part.sum()):,}", groups)


def _overlap_row(overlap: Overlap) -> OverlapRow:
    def place(sighting: Sighting) -> str:
        part = "" if sighting.part in ("train", "all") else f" ({sighting.part})"
        return f"{sighting.sample} of {sighting.dataset}{part}"

    examples = tuple(f"{place(one)} and {place(other)}" for one, other in overlap.examples[:3])
    return OverlapRow(_OVERLAPS[overlap.kind], f"{overlap.count:,}", examples)


def _model_facts(bundle: Bundle, name: str) -> tuple[Fact, ...]:
    scores = bundle.evidence.models.get(name)
    if scores is None:
        return (Fact("Not scored", "The run stopped before this model was scored."),)
    files = [f"{file}, SHA-256 {digest}" for file, digest in scores.dependencies.items()]
    if (more := len(files) - _MOST_FILES) > 0:
        files[_MOST_FILES:] = [f"{counted(more, 'more file')}, listed in scores.json"]
    ran = scores.checkpoints and not scores.from_table
    return facts_of(
        ("Score table" if scores.from_table else "Factory", source_of(bundle, name)),
        ("Table SHA-256" if scores.from_table else "Code SHA-256", scores.source_digest),
        *(("Depends on", file) for file in files),
        ("Preprocessing", _preprocessing(bundle, name) if scores.preprocessing else None),
        ("Not scored", scores.error),
        ("Network rewrite", _rewrites(bundle, name) if ran else None),
        ("Cache", _cache_use(bundle, name) if ran else None),
    )


def _preprocessing(bundle: Bundle, model: str) -> str:
    steps, spec = bundle.evidence.models[model].preprocessing, bundle.case.models[model].input
    mean, std = (", ".join(map(parameter, each)) for each in (spec.mean, spec.std))
    return f"{steps}; normalised with mean {mean} and deviation {std}"


def _cache_use(bundle: Bundle, model: str) -> str | None:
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


def _rewrites(bundle: Bundle, model: str) -> str:
    candidate = bundle.assessment.candidate
    checkpoints = list(bundle.evidence.models[model].checkpoints.values())
    rewritten = [each for each in checkpoints if each.rewrites]
    ships = candidate.checkpoint if candidate and candidate.model == model else None
    own = [each for each in checkpoints if each.name == ships]
    example = ([each for each in own if each.rewrites] or rewritten or checkpoints)[-1]
    note = f" At {example.name}: {example.rewrite_note}" if example.rewrite_note else ""
    if not rewritten:
        return f"None: the network ran as its factory built it.{note}"
    kinds = ", ".join(dict.fromkeys(kind for each in rewritten for kind in each.rewrites))
    return (
        f"For speed, at {len(rewritten)} of {counted(len(checkpoints), 'checkpoint')}, each "
        f"checked against the original: {kinds}.{note}"
        + (" The candidate ran as written." if own and not own[0].rewrites else "")
    )
