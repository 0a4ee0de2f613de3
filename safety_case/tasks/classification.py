"""Classification: the unit is the image, and its outcome is whether the largest logit is right."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case.sections.data import Data
from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError
from safety_case.supervisors.lazy import Tensor
from safety_case.tasks.protocol import Units


class Classification:
    def check_labels(self, data: Data, samples: SampleSet, classes: int) -> None:
        if samples.kind == "inlier":
            _check_order(data, samples, classes)
        _check_range(samples, classes)

    def predict(self, logits: Tensor) -> Tensor:
        return logits.argmax(dim=1)

    def units(
        self,
        samples: SampleSet,
        rows: NDArray[np.intp],
        predictions: NDArray[Any] | None,
        scores: NDArray[np.float64] | None,
    ) -> Units:
        correct = None
        if samples.kind == "inlier" and samples.labels is not None and predictions is not None:
            correct = predictions[rows] == samples.labels[rows]
        return Units(
            side="outlier" if samples.kind == "outlier" else "inlier",
            images=rows,
            scores=None if scores is None else scores[rows],
            correct=correct,
            groups=None if samples.group_numbers is None else samples.group_numbers[rows],
        )


def _check_range(samples: SampleSet, classes: int) -> None:
    if samples.labels is None:
        return
    outside = np.flatnonzero((samples.labels < 0) | (samples.labels >= classes))
    if len(outside):
        first = outside[0]
        raise MeasurementError(
            f"Sample `{samples.names[first]}` of `{samples.name}` has the label"
            f" {samples.labels[first]}, but the network has {classes} outputs, for the labels 0 to"
            f" {classes - 1}. Check that the labels count from 0 and belong to this network."
        )


def _check_order(data: Data, samples: SampleSet, classes: int) -> None:
    """Classes numbered by sorting their names are the network's only if none is missing."""
    stated = any(s and (s.classes or s.class_order) for s in (data.train, data.in_distribution))
    by_name = not all(name.isdecimal() for name in samples.classes)
    if by_name and not stated and len(samples.classes) != classes:
        raise MeasurementError(
            f"`{samples.name}` has {len(samples.classes)} classes and the network has {classes}"
            " outputs, so which output stands for which class cannot be told. Give each class its"
            " output, as in `classes: {goldfish: 1}`, or name a file of all the network's classes"
            " as `class_file`."
        )
