"""Picks the samples that get a picture: those that most often lead a sheet of mistakes."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import Image

from safety_case.assessment.exploration.tuning_part import TuningPart
from safety_case.metrics.sides import F64, Index
from safety_case.names import INLIERS, grouped
from safety_case.report.exploring.curves import Curves
from safety_case.report.exploring.samples import misclassified, numbers
from safety_case.scoring.records import ModelScores

Pictures = Callable[[str, str, list[int]], dict[int, bytes]]
"""PNG files for rows of a model's set in the tuning part. Empty where there are no images."""

_MOST = 800
_SMALL = 4_000
"""Bytes. A larger PNG becomes a JPEG."""


def chosen_pictures(
    tuning: TuningPart, leading: Sequence[Curves], pictures: Pictures
) -> dict[str, dict[int, str]]:
    """Data addresses, by model and the sample's number."""
    by_model = grouped(leading, lambda curves: curves.ranked.model)
    found: dict[str, dict[int, str]] = {name: {} for name in by_model}
    for name, pairs in by_model.items():
        model = tuning.evidence.models[name]
        wanted = np.argsort(-_prominence(model, pairs), kind="stable")[: _MOST // len(by_model)]
        for dataset, own in numbers(model).items():
            rows = np.flatnonzero(np.isin(own, wanted)).tolist()
            for row, png in pictures(name, dataset, rows).items():
                found[name][int(own[row])] = _address(png)
    return found


def _prominence(model: ModelScores, pairs: Sequence[Curves]) -> F64:
    """The first of a sheet counts most, and so does the first of the pairs."""
    total = np.zeros(sum(map(len, model.sets.values())))
    for place, curves in enumerate(pairs, 1):
        for sheet in _sheets(model, curves):
            total[sheet] += 1 / place / np.arange(1, len(sheet) + 1)
    return total


def _sheets(model: ModelScores, curves: Curves) -> Iterator[Index]:
    """Worst first, wherever the threshold is."""
    order = curves.order
    for name, own in numbers(model).items():
        yield order[np.isin(order, own)][:: -1 if name == INLIERS else 1]
    if (wrong := misclassified(model, curves.ranked.checkpoint)) is not None:
        yield order[np.isin(order, wrong)]


def _address(png: bytes) -> str:
    if len(png) <= _SMALL:
        return "data:image/png;base64," + base64.b64encode(png).decode()
    jpeg = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(jpeg, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
