"""The finding on a detector that catches unknown objects by drawing rejected boxes everywhere."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.observations import all_scores, checkpoint_scores, sample_set
from safety_case.assessment.records import Finding
from safety_case.errors import MeasurementError
from safety_case.figures import percent
from safety_case.names import INLIERS
from safety_case.tasks.detection.view import LEAST_IOU
from safety_case.tasks.scenes import NEVER

_LEAST_CHANCE, _OF_CATCHES = 0.1, 0.5
_MOST_TRIED = 200


def chance_findings(grounds: Grounds) -> Iterator[Finding]:
    if candidate := grounds.candidate:
        for dataset in grounds.evidence.outline[candidate.model].datasets:
            with suppress(MeasurementError):
                yield from _by_chance(grounds, candidate.pair, dataset)


def _by_chance(grounds: Grounds, at: tuple[str, str, str], dataset: str) -> Iterator[Finding]:
    """Lays the unknown objects over ordinary images, where there is nothing to catch."""
    evidence, threshold = grounds.evidence, grounds.threshold(*at).value
    known, unknown = (sample_set(evidence, at[0], name) for name in (INLIERS, dataset))
    tallies = checkpoint_scores(evidence, *at[:2]).results(INLIERS, at[2]).tallies
    images, rows = _some(known.images.verify), _some(unknown.verify)
    if threshold is None or "box_score" not in tallies or not (len(images) and len(rows)):
        return
    assert known.scenes is not None and unknown.scenes is not None
    of, scores = tallies["box_image"], tallies["box_score"]
    idle = (scores >= threshold) & (scores < NEVER) & ~tallies["box_matched"][:, 0]
    boxes, of = _shares(tallies["box_corners"], known.scenes.sizes[of])[idle], of[idle]
    objects = _shares(unknown.scenes.corners, unknown.scenes.sizes[unknown.scenes.of])[rows]
    chance = float(np.mean([_covered(objects, boxes[of == image]) for image in images]))
    caught = float(np.mean(all_scores(evidence, *at, dataset)[rows] >= threshold))
    if caught and chance >= max(_LEAST_CHANCE, _OF_CATCHES * caught):
        yield Finding(
            "chance_catches",
            "high",
            f"{percent(caught)} of the unknown objects of `{dataset}` are caught, but in ordinary "
            f"images {percent(chance)} of the same places have a rejected box too, which matches "
            "no object. No metric counts those, so `miss_rate` rewards drawing boxes everywhere.",
            model=at[0],
            supervisor=at[2],
            dataset=dataset,
            checkpoints=at[1:2],
            numbers={"caught": caught, "chance": chance},
            advice="Raise `min_confidence` to the value below which the product ignores a box.",
        )


def _some(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    rows = np.flatnonzero(chosen)
    return rows[:: len(rows) // _MOST_TRIED + 1]


def _shares(corners: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(corners / np.tile(sizes[:, ::-1], 2), np.float64)


def _covered(objects: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Without pycocotools, which `verify` does not need."""
    ends, starts = (
        np.minimum(objects[:, None, 2:], boxes[:, 2:]),
        np.maximum(objects[:, None, :2], boxes[:, :2]),
    )
    shared = (ends - starts).clip(0).prod(axis=2)
    own, theirs = ((one[:, 2:] - one[:, :2]).prod(axis=1) for one in (objects, boxes))
    return np.asarray((shared >= LEAST_IOU * (own[:, None] + theirs - shared)).any(axis=1))
