"""Detection: the units are the known objects that got a box, and all unknown ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case import Case, Data, Model, matching
from safety_case.data import SampleSet, Tallies, measures_of, texts
from safety_case.metrics import Metric
from safety_case.metrics.estimates import MeanPrecision
from safety_case.metrics.observations import NothingToMeasureError
from safety_case.tasks.protocol import Chosen, SetResults, Task, Units, groups_of, pooled
from safety_case.tasks.truth import NEVER, UNSEEN, Listed, Rows, Truth

if TYPE_CHECKING:
    from safety_case.tasks.readout import Parts, Readout


class Detection(Task):
    quality = "map"
    fixed_units = False
    has_unseen = True

    def readout(self, spec: Model, parts: "Parts") -> "Readout":
        from safety_case.tasks.detection.readout import DetectorReadout

        return DetectorReadout(spec, parts)

    def truth(self, case: Case, model: str, images: SampleSet, sizes: NDArray[Any]) -> Truth:
        from safety_case.tasks.detection.truth import Boxes

        return Truth(images) if images.kind == "train" else Boxes(case, model, images, sizes)

    def results_file(self, path: Path, truth: Any, images: Rows) -> Listed:
        from safety_case.tasks.detection.results_file import read_results_file

        return read_results_file(path, truth, images)

    def require_packages(self) -> None:
        from safety_case.tasks.detection.view import require_coco_tools

        require_coco_tools()

    def classes(self, data: Data, inliers: SampleSet, outputs: int) -> Sequence[int]:
        return [label for label, name in enumerate(inliers.classes) if name]

    def units(
        self,
        samples: SampleSet,
        rows: Rows,
        results: SetResults,
        metric: Metric | None = None,
        label: int | None = None,
    ) -> Units:
        name = metric.name if metric else None
        if name in ("map", "map50"):
            overlaps = slice(1 if name == "map50" else None)
            return pooled(samples.images, rows, _precision(samples, results, overlaps, label))
        if name == "ghost_rate":
            return Units(results.tallies["ghost"][rows], groups_of(samples.images, rows))
        if results.scores is None:
            return Units(None, groups_of(samples, rows))
        scores = results.scores[rows]
        seen = scores > UNSEEN
        if name == "silent_error_rate":
            warned = _highest_on(samples, rows[~seen], results.tallies)
            scores = np.full(len(rows), NEVER)
            scores[~seen] = warned
            return Units(scores, groups_of(samples, rows), correct=seen)
        if name == "unseen_rate":
            scores = np.where(seen, NEVER, UNSEEN)
        elif name == "mistaken_rate" and "object_mistaken" in results.tallies:
            scores = results.tallies["object_mistaken"][rows]
        elif name in ("mistaken_rate", "recall"):
            scores = np.where(seen, scores, NEVER)
        elif samples.kind == "inlier":
            if len(rows) and not seen.any():
                raise NothingToMeasureError(
                    f"None of the {len(rows):,} known objects has a matched box. Check that the "
                    "detector's labels are the numbers of their classes, and `min_confidence`."
                )
            rows, scores = rows[seen], scores[seen]
        return Units(scores, groups_of(samples, rows), rows=rows)

    def narrowed(
        self, samples: SampleSet, results: SetResults, chosen: Chosen
    ) -> tuple[SampleSet, SetResults]:
        """A box on another object is neither right nor wrong. Nor is one on no object, if it is
        itself of another class or size, as in COCO's figures by size.
        """
        assert samples.scenes is not None and samples.labels is not None
        tallies, of, kept = dict(results.tallies), samples.scenes.of, chosen.objects
        images, places = tallies["box_image"], tallies["box_object"]
        names = dict(enumerate(samples.classes))
        labels, label_of = np.unique(tallies["box_label"], return_inverse=True)
        columns: dict[str, NDArray[Any]] = {
            "class": texts(names.get(label) or label for label in labels.tolist())[label_of],
            **measures_of(tallies["box_corners"]),
        }
        alike = np.ones(len(images), np.bool_)
        for column, wanted in chosen.limits:
            if column in columns:
                alike &= matching(columns[column], wanted)
        ignored = np.repeat(~alike[:, None], places.shape[1], axis=1)
        matches = np.nonzero(places >= 0)
        ignored[matches] = ~kept[np.searchsorted(of, images[matches[0]]) + places[matches]]
        tallies["box_ignored"] = tallies["box_ignored"] | ignored
        if "box_score" in tallies:
            ghosts = alike & ~tallies["box_matched"][:, 0]
            tallies["ghost"] = np.full(len(samples.images), NEVER)
            np.minimum.at(tallies["ghost"], images[ghosts], tallies["box_score"][ghosts])
        scenes = replace(samples.scenes, of=of[kept])
        fewer = replace(samples, labels=samples.labels[kept], scenes=scenes)
        for wanted in (wanted for column, wanted in chosen.limits if column == "class"):
            # The other classes lose their names, so that `map` does not miss them.
            named = np.where(matching(texts(fewer.classes), wanted), texts(fewer.classes), "")
            fewer = replace(fewer, classes=tuple(named))
        return fewer, replace(results, tallies=tallies)

    def controls(
        self, outliers: SampleSet, inliers: SampleSet, own: Tallies, ordinary: Tallies
    ) -> NDArray[np.float64]:
        """Each image's objects are laid on an ordinary one, and caught by the usual rule."""
        assert outliers.scenes is not None and inliers.scenes is not None
        found, images = np.full(len(outliers), np.nan), np.flatnonzero(inliers.images.verify)
        of, scores = ordinary["box_image"], ordinary["box_score"]
        for turn, image in enumerate(np.unique(outliers.scenes.of[outliers.verify]).tolist()):
            other, objects = images[turn % len(images)], outliers.scenes.on(image)
            scale = inliers.scenes.sizes[other] / outliers.scenes.sizes[image]
            places = outliers.scenes.corners[objects] * np.tile(scale[::-1], 2)
            boxes = slice(*np.searchsorted(of, [other, other + 1]).tolist())
            on = _are_on(ordinary["box_corners"][boxes, None], places)
            # As in an outlier image, a box that matches a known object belongs to that one.
            on &= (scores[boxes, None] < NEVER) & ~ordinary["box_matched"][boxes, :1]
            lowest = np.where(on, scores[boxes, None], NEVER).min(axis=0, initial=NEVER)
            found[objects] = np.where(on.any(axis=0), lowest, UNSEEN)
        return found


def _are_on(boxes: NDArray[Any], objects: NDArray[Any]) -> NDArray[np.bool_]:
    # Not at the top: these load the readers of labels and images, which `verify` does not need.
    from safety_case.tasks.detection.boxes import ious
    from safety_case.tasks.detection.view import LEAST_IOU

    return ious(boxes, objects) >= LEAST_IOU


def _highest_on(
    samples: SampleSet, rows: Rows, tallies: Mapping[str, NDArray[Any]]
) -> NDArray[np.float64]:
    """The highest score of any box on each object: below it, a threshold gives a warning there."""
    assert samples.scenes is not None
    first, end = np.searchsorted(tallies["box_image"], samples.scenes.of[rows] + [[0], [1]])
    objects = np.repeat(np.arange(len(rows)), end - first)
    boxes = first[objects] + np.arange(len(objects)) - np.searchsorted(objects, objects)
    scores, highest = tallies["box_score"][boxes], np.full(len(rows), UNSEEN)
    on = _are_on(tallies["box_corners"][boxes], samples.scenes.corners[rows][objects])
    on &= scores < NEVER
    np.maximum.at(highest, objects[on], scores[on])
    return highest


def _precision(
    samples: SampleSet, results: SetResults, overlaps: slice, label: int | None
) -> MeanPrecision:
    assert samples.scenes is not None and samples.labels is not None
    boxes, own = results.tallies, slice(None) if label is None else samples.labels == label
    ranked = boxes["box_ranked"]
    rows = np.flatnonzero(ranked if label is None else ranked & (boxes["box_label"] == label))
    order = rows[np.argsort(-boxes["box_confidence"][rows], kind="stable")]
    matched, ignored = (
        np.ascontiguousarray(boxes[name].take(order, axis=0)[:, overlaps].T)
        for name in ("box_matched", "box_ignored")
    )
    return MeanPrecision(
        len(samples.images),
        (samples.scenes.of[own], samples.labels[own]),
        (boxes["box_image"][order], boxes["box_label"][order]),
        matched,
        ignored,
        [at for at, name in enumerate(samples.classes) if name] if label is None else [label],
        samples.largest_group,
    )
