"""What a task is: the step from a model's outputs and a set's labels to scored units."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from safety_case.case.sections.data import Data
from safety_case.data.records import SampleSet
from safety_case.supervisors.lazy import Tensor


@dataclass(frozen=True, eq=False)
class Units:
    """What metrics count, for one data set. Every array has a row for each unit."""

    side: Literal["inlier", "outlier"]
    images: NDArray[np.intp]
    """The row in its set of the image that holds the unit."""
    scores: NDArray[np.float64] | None
    """None where no supervisor is asked about."""
    correct: NDArray[np.bool_] | None
    """The outcome: whether the model is right on the unit. None without labels."""
    groups: NDArray[np.int32] | None
    """Units of one group are not independent."""


class Task(Protocol):
    def check_labels(self, data: Data, samples: SampleSet, classes: int) -> None:
        """Raise `MeasurementError` unless the labels can be meant for that many outputs."""

    def predict(self, logits: Tensor) -> Tensor:
        """What the model says of each image, whether it is accepted or not."""

    def units(
        self,
        samples: SampleSet,
        rows: NDArray[np.intp],
        predictions: NDArray[Any] | None,
        scores: NDArray[np.float64] | None,
    ) -> Units:
        """Those of the images in `rows`, from the whole set's predictions and scores."""
