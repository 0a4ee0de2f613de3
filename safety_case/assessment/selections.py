"""Picks the samples that a check is measured on out of the evidence.

The first functions look scores and sets up, and raise `MeasurementError` with the cause where
scoring failed. A `Selection` names rows of those sets: `verifying` gives the whole verification
part, and a `Scope`, `distinct` and `shared_rows` narrow it. `observe` then turns a selection into
the `Observations` that a metric reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.tracks import tracks_of
from safety_case.case import Case
from safety_case.data import Names, SampleSet, among, draw_lots, texts
from safety_case.errors import MeasurementError
from safety_case.metrics import Metric, Observations
from safety_case.names import INLIERS
from safety_case.scoring import CheckpointScores, Evidence, ModelScores, PairScores
from safety_case.tasks import NO_CLASS, Chosen, Units, task_of

Rows = NDArray[np.signedinteger[Any]]
CLASS = "class"
LEAST_SHARED = 0.9
"""The share of a baseline's verification samples that must still verify, for `drop`."""
Sides = tuple[SampleSet | None, SampleSet | None]
"""The inlier set and the outlier set of a check."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of the inlier set and of one outlier set; None for a side that is not needed."""

    inliers: Rows | None
    outliers: Rows | None
    label: int | None = None
    """The one class that a pooled metric is measured on."""
    name: str = ""
    """The slice that it is, if any."""
    objects: Chosen | None = None
    """For a metric of whole images: the objects in them that count, unless all do."""
    run: int | None = None
    """If given, the samples are tracks, which are mistakes where so many frames in a row are."""

    @property
    def counts(self) -> tuple[int | None, ...]:
        """The numbers of inliers and of outliers."""
        return tuple(None if rows is None else len(rows) for rows in (self.inliers, self.outliers))


def model_scores(evidence: Evidence, model: str) -> ModelScores:
    scores = evidence.models.get(model)
    if scores is None:
        raise MeasurementError(f"model `{model}` was not scored")
    if scores.error:
        raise MeasurementError(scores.error)
    return scores


def checkpoint_scores(evidence: Evidence, model: str, checkpoint: str) -> CheckpointScores:
    scores = model_scores(evidence, model).checkpoints.get(checkpoint)
    if scores is None:
        raise MeasurementError(f"checkpoint `{checkpoint}` of `{model}` was not scored")
    return scores


def sample_set(evidence: Evidence, model: str, dataset: str) -> SampleSet:
    scores = model_scores(evidence, model)
    if dataset in scores.sets:
        return scores.sets[dataset]
    for checkpoint in scores.checkpoints.values():
        for pair in checkpoint.pairs.values():
            if dataset in pair.errors:
                raise MeasurementError(pair.errors[dataset])
    raise MeasurementError(f"model `{model}` has no data set `{dataset}`")


def all_scores(
    evidence: Evidence, model: str, checkpoint: str, supervisor: str, dataset: str
) -> NDArray[np.float64]:
    """The scores of a whole set, whatever their part."""
    at = checkpoint_scores(evidence, model, checkpoint)
    pair = at.pairs.get(supervisor, PairScores())
    if dataset in pair.errors:
        raise MeasurementError(pair.errors[dataset])
    if dataset not in pair.scores:
        raise MeasurementError(
            at.error or f"`{supervisor}` has no scores on `{dataset}` at `{checkpoint}`"
        )
    scores, samples = pair.scores[dataset], sample_set(evidence, model, dataset)
    if len(scores) != len(samples):
        raise MeasurementError(f"`{dataset}` has {len(samples)} samples but {len(scores)} scores")
    if not (finite := np.isfinite(scores)).all():
        sample = samples.names[np.argmin(finite)]
        raise MeasurementError(f"sample `{sample}` of `{dataset}` has no finite score")
    return scores


def counted_set(evidence: Evidence, model: str, dataset: str, metric: Metric | None) -> SampleSet:
    """The set whose rows the metric is measured on."""
    samples = sample_set(evidence, model, dataset)
    return samples.images if metric and metric.per_image else samples


def verifying(
    evidence: Evidence,
    model: str,
    dataset: str | None,
    metric: Metric | None = None,
    inlier_set: str = INLIERS,
) -> Selection:
    """The verification rows of the inliers and an outlier set, as far as the metric reads them."""

    def rows(name: str) -> Rows:
        found = np.flatnonzero(counted_set(evidence, model, name, metric).verify).astype(np.int32)
        if not len(found):
            raise MeasurementError(f"data set `{name}` has no verification samples")
        return found

    inliers = metric is None or metric.needs_inliers
    return Selection(
        rows(inlier_set) if inliers else None, None if dataset is None else rows(dataset)
    )


def observe(
    case: Case,
    evidence: Evidence,
    model: str,
    checkpoint: str,
    supervisor: str | None,
    dataset: str | None,
    threshold: float | None = None,
    *,
    selection: Selection | None = None,
    metric: Metric | None = None,
) -> Observations:
    """What a metric is computed from: by default, the units of the whole verification part."""
    inlier_set, outlier_set = case.data.sides(dataset)
    chosen = selection or verifying(evidence, model, outlier_set, metric, inlier_set)

    def units_of(name: str, rows: Rows) -> Units:
        at = checkpoint_scores(evidence, model, checkpoint)
        samples = sample_set(evidence, model, name)
        if supervisor is not None:
            all_scores(evidence, model, checkpoint, supervisor, name)
        elif at.error:
            raise MeasurementError(at.error)
        try:
            results = at.results(name, supervisor)
            if chosen.objects is not None:
                samples, results = task_of(samples).narrowed(samples, results, chosen.objects)
            return task_of(samples).units(samples, rows, results, metric, chosen.label)
        except KeyError as lack:
            raise MeasurementError(f"the results on `{name}` lack the tally {lack}") from None

    def largest(name: str) -> int:
        return counted_set(evidence, model, name, metric).largest_group

    found: dict[str, Any] = {}
    if chosen.inliers is not None:
        units = units_of(inlier_set, chosen.inliers)
        found |= {"inliers": units.scores, "correct": units.correct, "inlier_groups": units.groups}
        found |= {"pool": units.pool, "largest_inlier_group": largest(inlier_set) * units.parts}
    if chosen.outliers is not None and outlier_set is not None and supervisor is not None:
        units = units_of(outlier_set, chosen.outliers)
        found |= {"outliers": units.scores, "outlier_groups": units.groups, "pool": units.pool}
        found["largest_outlier_group"] = largest(outlier_set)
    weight, share = case.data.weight, case.data.outlier_share
    observed = Observations(**found, threshold=threshold, outlier_share=share, weight=weight)
    if chosen.run is None or metric is None:
        return observed
    name, rows = outlier_set or inlier_set, chosen.outliers if outlier_set else chosen.inliers
    assert rows is not None
    samples, ungrouped = (
        counted_set(evidence, model, name, metric),
        case.data.source(name).ungrouped,
    )
    tracks = tracks_of(samples, ungrouped=ungrouped)
    return tracks.observed(observed, rows if units.rows is None else units.rows, metric, chosen.run)


def class_name(samples: SampleSet, label: int) -> str:
    """The name of a label, or its number where the classes have no names."""
    if label == NO_CLASS and samples.scenes:
        return "(no box)"
    return (samples.classes[label] if 0 <= label < len(samples.classes) else "") or str(label)


def label_names(samples: SampleSet, labels: NDArray[np.int64]) -> Names:
    """The class name of each label. Equal labels share one string, which saves memory."""
    used = np.unique(labels)
    return texts(class_name(samples, label) for label in used.tolist())[used.searchsorted(labels)]


def pooled_classes(
    inliers: SampleSet, whole: Selection, classes: Sequence[int]
) -> dict[str, Selection]:
    """One selection for each class of a pooled metric.

    Every image counts for each class, since any may hold it by mistake.
    """
    return {
        name: replace(whole, label=label, name=name)
        for label, name in ((label, class_name(inliers, label)) for label in classes)
    }


def _keys(samples: SampleSet) -> NDArray[np.generic]:
    """What identifies each sample: the fingerprint of its pixels, or in a table its name."""
    if samples.fingerprints is None:
        return samples.names
    prints = np.ascontiguousarray(samples.fingerprints)
    return prints.view(f"S{prints.shape[1]}").ravel()


def _likeness(samples: SampleSet) -> NDArray[np.generic]:
    """A value for each sample, which is the same for samples that repeat each other."""
    return _keys(samples) if samples.repeats is None else samples.repeats


@lru_cache(maxsize=64)
def repeat_count(samples: SampleSet) -> int:
    """How many verification samples repeat another, exactly or nearly."""
    if samples.scenes:
        return repeat_count(samples.images)
    if samples.fingerprints is None and samples.repeats is None:
        return 0  # Its names all differ.
    keys = _likeness(samples)[samples.verify]
    return len(keys) - len(np.unique(keys))


def copy_count(sides: Sides, selection: Selection) -> int:
    """How many of the selected images have the very pixels of another."""
    return sum(
        len(rows) - len(np.unique(_keys(samples)[rows]))
        for samples, rows in zip(sides, (selection.inliers, selection.outliers), strict=True)
        if samples is not None and rows is not None
    )


def distinct(sides: Sides, selection: Selection) -> Selection | None:
    """The selection with only one of the samples that repeat each other. None without repeats."""
    if not any(samples is not None and repeat_count(samples) for samples in sides):
        return None

    def once(samples: SampleSet | None, rows: Rows | None) -> Rows | None:
        if samples is None or rows is None:
            return rows
        if scenes := samples.scenes:
            kept = once(scenes.images, np.unique(scenes.of[rows]))
            return rows[np.isin(scenes.of[rows], np.asarray(kept))]
        keys: list[NDArray[np.generic]] = [samples.names[rows]]
        if samples.repeats is not None:
            # By lot, since the first frame of a clip may be its easiest. The group's lot leads, so
            # that of a track and its copies only one is left.
            if samples.groups is not None:
                keys.append(samples.groups[rows])
            keys = [draw_lots(key, "repeats") for key in keys]
        rows = rows[np.lexsort(keys)]
        return rows[np.unique(_likeness(samples)[rows], return_index=True)[1]]

    inliers, outliers = once(sides[0], selection.inliers), once(sides[1], selection.outliers)
    return replace(selection, inliers=inliers, outliers=outliers)


def require_same_scenes(old: SampleSet, new: SampleSet) -> None:
    """Refuses a baseline whose scenes differ, since an easier mask would hide a drop."""
    if (old.scenes or new.scenes) and old.digest != new.digest:
        raise MeasurementError(
            f"`{new.name}` has other images, labels or objects that count than it had there. Run "
            "the earlier model on today's case to make a baseline"
        )


def shared_rows(old_sides: Sides, new_sides: Sides, new: Selection) -> tuple[Selection, Selection]:
    """The samples of `new` that also verified in the old run, as rows of each run, in step."""

    def matched(
        old: SampleSet | None, samples: SampleSet | None, rows: Rows | None
    ) -> tuple[Rows | None, Rows | None]:
        if old is None or samples is None or rows is None:
            return None, None
        positional = samples.fingerprints is None and not (samples.named and old.named)
        if (old.fingerprints is None) != (samples.fingerprints is None) or (
            positional and old.digest != samples.digest
        ):
            raise MeasurementError(
                f"the samples of `{samples.name}` cannot be matched with the baseline's: both runs "
                "need images, or tables with a `sample` column"
            )
        old_rows = np.flatnonzero(old.verify)
        _, here, there = np.intersect1d(
            _keys(samples)[rows], _keys(old)[old_rows], return_indices=True
        )
        # Otherwise leaving out the samples that got worse would hide a drop.
        kept = among(_keys(old)[old_rows], _keys(samples)[samples.verify]).sum()
        if kept < LEAST_SHARED * len(old_rows) or not len(here):
            raise MeasurementError(
                f"only {kept:,} of the {len(old_rows):,} samples of `{samples.name}` that verified "
                f"there verify here, and {LEAST_SHARED:.0%} must. Run the earlier model on "
                "today's data and split to make a baseline"
            )
        return old_rows[there], rows[here]

    old_inliers, inliers = matched(old_sides[0], new_sides[0], new.inliers)
    old_outliers, outliers = matched(old_sides[1], new_sides[1], new.outliers)
    there = replace(new, inliers=old_inliers, outliers=old_outliers)
    return there, replace(new, inliers=inliers, outliers=outliers)
