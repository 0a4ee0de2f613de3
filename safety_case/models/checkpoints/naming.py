"""What checkpoints are called, and what their names say about their place in training."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from safety_case.errors import InputError
from safety_case.names import grouped

_WORD = r"(?:epoch|(?<![a-z])ep)"
_EPOCH = re.compile(rf"{_WORD}[ _=.-]?(\d+)(\.\d+)?", re.IGNORECASE)
_BEFORE = re.compile(
    rf"(?:^|([a-z]+\d*)?[ _=-]|([a-z]+)\.|([a-z]+)(?=\d+{_WORD}))"
    rf"(\d{{1,4}})(?:th)?[ _.-]?{_WORD}[ _=.-]?\d",
    re.IGNORECASE,
)
_OTHER_FIGURE = re.compile(
    r"steps?|it(er(ation)?s?)?|batch|bs|seed|fold|run|trial|stage|v(ersion)?"
    r"|(acc(uracy)?|top|f)\d*|loss|score"
)
_RUN = re.compile(r"(?<![a-z])(?:version|run|stage|phase|exp|train)[ _=-]?(\d+)", re.IGNORECASE)
_STEP = re.compile(
    r"(?<![a-z])(?:steps?|iter(?:ation)?|checkpoint|ckpt)[ _=-]?(\d+)(?!\.?\d)", re.IGNORECASE
)


def checkpoint_names(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file by its stem or, with a folder for each, by the part of the path that differs."""
    by_stem = grouped(paths, lambda path: path.stem)
    shared = [files for files in by_stem.values() if len(files) > 1]
    if not shared:
        return {path.stem: path for path in paths}
    files = shared[0]
    common = set.intersection(*(set(path.parent.parts) for path in files))
    named = {stem: alone[0] for stem, alone in by_stem.items() if len(alone) == 1}
    for path in files:
        own = "-".join(part for part in path.parent.parts if part not in common)
        named[own or path.stem] = path
    # Numbered files of one name, or several names in each folder, are runs that got mixed.
    numbered = _EPOCH.search(files[0].stem) or _STEP.search(files[0].stem)
    if len(named) < len(paths) or len(shared) > 1 or numbered:
        raise InputError(
            f"{files[0]} and {files[1]} would both be the checkpoint `{files[0].stem}`. Narrow "
            "the pattern to one run and one file for each checkpoint, or rename one."
        )
    return named


def epoch_in_name(name: str) -> int | None:
    """The epoch in `epoch_5`, `net-ep05` or `epoch=5-step=900`; None for none or several."""
    epochs = {int(digits) for digits, _ in _EPOCH.findall(name)}
    return epochs.pop() if len(epochs) == 1 else None


def step_in_name(name: str) -> int | None:
    """The step in `checkpoint-500` or `epoch=5-step=900`; None for none or several."""
    steps = set(map(int, _STEP.findall(name)))
    return steps.pop() if len(steps) == 1 else None


def steps_in_names(names: Collection[str]) -> dict[str, int]:
    """Empty unless the names differ in nothing else. `iter_2k` or `final` may be the later."""
    steps = {name: step for name in names if (step := step_in_name(name)) is not None}
    alike = len({_STEP.sub("", name) for name in names}) == 1
    return steps if alike and len(steps) == len(names) else {}


def later_run(path: Path, other: Path) -> bool:
    """Whether the first counts a later run, as `version_1` does beside `version_0`."""
    own, others = (list(map(int, _RUN.findall(one.as_posix()))) for one in (path, other))
    return len(own) == len(others) and own > others


def fraction_in_name(name: str) -> float:
    """What puts `epoch_1.25` before `epoch_1.5`."""
    return float(found[2] or 0) if (found := _EPOCH.search(name)) else 0.0


def epochs_in_names(
    names: Collection[str], stored: Callable[[str], int | None] = lambda name: None
) -> dict[str, int]:
    """The epochs of one run's checkpoints, as far as their names give them.

    In `net_10_epoch_92` either number may be the epoch. The other names tell which, or else the
    epochs that the files hold; `stored` gives those. Raises where the order stays in doubt.
    """
    after = {name: epoch for name in names if (epoch := epoch_in_name(name)) is not None}
    before = {name: number for name in after if (number := _number_before(name)) is not None}
    # A number that never changes belongs to the network, as in `resnet_18_epoch_5`.
    if len(before) > 1 and len(set(before.values())) == 1:
        before = {}
    # As in `ep300_best`, one epoch for all may be the length of the run.
    alike = len(after) > 1 and len(set(after.values())) == 1
    doubtful = [name for name in after if alike or name in before or fraction_in_name(name)]
    held = {name: epoch for name in doubtful if (epoch := stored(name)) is not None}
    other = after | before
    # Trainers count from 0 in one place and from 1 in another.
    fitting = [one for one in (after, other) if all(abs(one[n] - held[n]) <= 1 for n in held)]
    if not fitting:
        return after | held
    if len(fitting) == 1:
        return fitting[0]
    if before and all(_EPOCH.findall(name)[0][1] for name in before):
        return other
    if before.keys() == after.keys() and _in_order(after) != _in_order(other):
        name = next(name for name in before if before[name] != after[name])
        raise InputError(
            f"the epoch of `{name}` could be {before[name]} or {after[name]}, and which checkpoint "
            "is the last depends on it. Rename them, as in `epoch_10_accuracy_92`."
        )
    return after


def _number_before(name: str) -> int | None:
    if (found := _BEFORE.search(name)) is None:
        return None
    *words, number = found.groups("")
    return None if _OTHER_FIGURE.fullmatch("".join(words).lower()) else int(number)


def _in_order(epochs: Mapping[str, int]) -> list[str]:
    return sorted(epochs, key=lambda name: (epochs[name], name))
