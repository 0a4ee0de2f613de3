"""Finds where on a log's axis each checkpoint stands."""

import re
from collections.abc import Mapping, Sequence

from safety_case.data.tables.logs.clock import Clock
from safety_case.data.tables.logs.trainers import Trainer

Checkpoints = Mapping[str, int | None]
"""By name, the epoch that each is known by."""

_STEP = re.compile(r"(?i)(?:step|(?<![a-z])iter(?:ation)?)s?[ _=.-]?([0-9]{1,12})")
_FOLDER = re.compile(r"(?i)checkpoint[-_]([0-9]{1,12})")
_EPOCH = re.compile(r"(?i)epoch|(?<![a-z])ep[ _=.-]?[0-9]")


def epoch_shift(epochs: Sequence[float], checkpoints: Checkpoints, trainer: Trainer) -> int:
    """What turns the log's epochs into the checkpoints', where one counts from 0 and one from 1.

    The trainer's habit decides, unless only the other count has a row for every checkpoint.
    """
    first, last = epochs[0], epochs[-1]
    usual = {0: -(first != 0), 1: int(first != 1), None: 0}[trainer.files_from]
    other = {0: 1, 1: -1}.get(int(first), 0) if float(first).is_integer() else 0
    numbers = [epoch for name, epoch in checkpoints.items() if epoch in _numbers(name)]
    for shift in (usual, 0, other):
        if all(first + shift <= (number or 0) <= last + shift for number in numbers):
            return shift
    return usual


def places(
    checkpoints: Checkpoints, clock: Clock, trainer: Trainer, last: float
) -> dict[str, float]:
    """Of the checkpoints whose name gives a step, or a number that only its trainer explains."""
    found: dict[str, float | None] = {}
    for name, epoch in checkpoints.items():
        numbers, step = _numbers(name), _STEP.search(name)
        if _EPOCH.search(name) and clock.unit == "epoch":
            continue
        if step is None and (trainer.file_number == "step" or clock.unit == "step"):
            step = _FOLDER.search(name) if trainer.file_number == "step" else None
            # A small number that is also the checkpoint's epoch may be just that.
            lone = len(numbers) == 1 and not _EPOCH.search(name)
            if step is None and lone and (epoch is None or last < epoch == numbers[0]):
                found[name] = clock.at_step(numbers[0])
        if step is not None:
            found[name] = clock.at_step(int(step[1]))
        elif trainer.file_number == "epoch" and clock.unit == "epoch" and epoch is None and numbers:
            found[name] = numbers[-1] if numbers[-1] <= last else None
    return {name: float(place) for name, place in found.items() if place is not None}


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,12}", name)]
