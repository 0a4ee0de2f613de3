"""The names that a case gives to the classes of a segmenter or a detector."""

from safety_case.case.records import Case
from safety_case.data.labels.class_files import read_classes
from safety_case.names import INLIERS, TRAIN


def stated_classes(case: Case, dataset: str) -> dict[int, str]:
    """By number, from `classes` or `class_file`. Those of `train` serve the inliers too."""
    sources = case.data.sources
    for name in (dataset, TRAIN) if dataset == INLIERS else (dataset,):
        if (source := sources.get(name)) and source.class_file:
            return dict(
                enumerate(read_classes(case.path(source.class_file), used=(), elsewhere=()))
            )
        if source and isinstance(source.classes, dict) and source.classes:
            return {number: title for title, number in source.classes.items()}
        if source and source.classes:
            return dict(enumerate(source.classes))
    return {}
