"""Lays one image's labelled objects against a detector's boxes and a supervisor's scores."""

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import Tallies
from safety_case.data.scenes.boxes import Detections
from safety_case.tasks.detection.matching import Objects, matches, overlaps
from safety_case.tasks.scenes import NEVER, NO_CLASS, UNSEEN, Reading

Scores = NDArray[np.float64]

LEAST_IOU = 0.5
_RANKED = 100
"""COCO's `map` reads so many boxes of each class in an image."""


class UnknownView:
    """An unknown object answers for every box on it, whatever the class."""

    def __init__(self, image: int, objects: Objects, found: Detections, least: float) -> None:
        self._image, self._found, self._output = image, found, found.confidences >= least
        self._on = self._boxes_on(objects) & self._output[:, None]
        """Boxes x samples."""

    def _boxes_on(self, objects: Objects) -> NDArray[np.bool_]:
        return overlaps(self._found.corners, objects.single.corners) >= LEAST_IOU

    def outputs(self) -> Reading:
        """A sample's class is that of its most confident box."""
        found, none = self._found, np.full((1, self._on.shape[1]), -1.0)
        surest = np.vstack([none, np.where(self._on, found.confidences[:, None], -2)]).argmax(
            axis=0
        )
        return np.append(NO_CLASS, found.labels)[surest], {
            "box_image": np.full(len(found.labels), self._image),
            "box_corners": found.corners.astype(np.float32),
            "box_label": found.labels,
            "box_confidence": found.confidences,
        }

    def scores(self, scored: Scores) -> Scores:
        lowest = np.where(self._on, scored[:, None], NEVER).min(axis=0, initial=NEVER)
        return np.where(self._on.any(axis=0), lowest, UNSEEN)

    def tallies(self, scored: Scores) -> Tallies:
        return {"box_score": np.where(self._output, scored, NEVER)}


class KnownView(UnknownView):
    """A known object answers for the one box that COCO matches with it."""

    def _boxes_on(self, objects: Objects) -> NDArray[np.bool_]:
        self._objects, self._on_crowds = matches(objects, self._found)
        return np.asarray(self._objects[:, :1] == np.flatnonzero(~objects.crowd))

    def outputs(self) -> Reading:
        predictions, tallies = super().outputs()
        labels = self._found.labels
        order = np.lexsort((-self._found.confidences, labels))
        ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        return predictions, tallies | {
            "box_matched": self._objects >= 0,
            "box_ignored": self._on_crowds,
            "box_ranked": ranks[np.argsort(order)] < _RANKED,
        }

    def tallies(self, scored: Scores) -> Tallies:
        ghosts = self._output & (self._objects[:, 0] < 0)
        return super().tallies(scored) | {"ghost": np.array(scored[ghosts].min(initial=NEVER))}
