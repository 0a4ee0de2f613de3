from collections.abc import Callable, Sequence

from safety_case.assessment.exploration.records import Outlook
from safety_case.assessment.exploration.tuning_part import TuningPart

Pictures = Callable[[str, str, list[int]], dict[int, bytes]]
"""PNG files for rows of a model's set in the tuning part. Empty where there are no images."""


def explore_page(
    tuning: TuningPart,
    outlook: Outlook,
    *,
    release: str,
    warnings: Sequence[str],
    pictures: Pictures,
) -> str:
    return release
