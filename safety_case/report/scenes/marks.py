"""The objects and boxes of one scene, and what a threshold makes of each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import SampleSet
from safety_case.tasks.protocol import Results
from safety_case.tasks.scenes import NEVER, UNSEEN

ALARM = 255, 122, 0
"""The colour of an alarm, as red, green and blue."""


class Style(NamedTuple):
    label: str
    colour: str
    width: float
    """In millimetres of print."""
    dash: str = ""


STYLES = {
    "missed": Style("unknown object, missed", "#ff2d2d", 0.5),
    "caught": Style("unknown object, caught", "#19d36b", 0.4, "0.4 0.7"),
    "unseen": Style("object, unseen", "#ff2d2d", 0.4, "1.4 0.9"),
    "found": Style("known object, accepted", "#19d36b", 0.4),
    "rejected": Style("known object, rejected", "#ffb000", 0.5, "2.2 0.6 0.4 0.6"),
    "ghost": Style("ghost box", "#ff4df0", 0.25),
    "accepted box": Style("accepted box", "#35d0ff", 0.25),
    "rejected box": Style("rejected box", "#d8dde3", 0.2, "0.5 0.6"),
}


class Mark(NamedTuple):
    corners: list[float]
    """As shares of the image's width and height."""
    score: float | None
    """None for an unseen object."""
    if_accepted: str
    if_rejected: str | None
    """Both are keys of `STYLES`. None draws nothing."""

    def kind(self, threshold: float) -> str | None:
        return (
            self.if_accepted if self.score is None or self.score < threshold else self.if_rejected
        )


def marks(samples: SampleSet, results: Results, image: int) -> Iterator[Mark]:
    """The labelled objects in the order of their samples, and then the detector's boxes."""
    scenes, tallies, known = samples.scenes, results.tallies, samples.kind == "inlier"
    assert scenes is not None and results.scores is not None

    def shares(corners: NDArray[Any]) -> list[float]:
        return list((corners / np.tile(scenes.sizes[image, ::-1], 2)).clip(0, 1).round(4).tolist())

    if samples.labels is not None:
        rows, kinds = scenes.on(image), ("found", "rejected") if known else ("missed", "caught")
        for corners, score in zip(scenes.corners[rows], results.scores[rows].tolist(), strict=True):
            seen = (score, *kinds) if score > UNSEEN else (None, "unseen", None)
            yield Mark(shares(corners), *seen)
    if "box_score" in tallies:
        own = (tallies["box_image"] == image) & (tallies["box_score"] < NEVER)
        boxes = np.flatnonzero(own & ~tallies["box_matched"][:, 0] if known else own)
        outcomes = ("ghost", None) if known else ("accepted box", "rejected box")
        for box in boxes:
            yield Mark(
                shares(tallies["box_corners"][box]), float(tallies["box_score"][box]), *outcomes
            )
