"""Checks that a data set's labels can be meant for a network's outputs."""

import numpy as np

from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError


def check_labels(samples: SampleSet, classes: int) -> None:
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
