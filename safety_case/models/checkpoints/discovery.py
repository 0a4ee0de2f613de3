"""Finds a model's checkpoint files, names them, and puts them in the order of training.

The epoch comes from a file's name where that is clear, and otherwise from the file itself.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safety_case.case import Case
from safety_case.errors import CaseError, InputError
from safety_case.limits import SizeLimit
from safety_case.models.identity import check_model_size
from safety_case.names import grouped, natural_order

OWN_WEIGHTS = "weights"

_LOGS = {".csv", ".tsv", ".parquet", ".json", ".jsonl", ".txt", ".log"}
_NEVER_WEIGHTS = _LOGS | {".yaml", ".yml", ".md", ".py"}
_EXTERNAL_DATA = (".onnx.data", ".onnx_data")
_IN_FOLDERS = ("model.safetensors", "pytorch_model.bin", "state_dict.pth")
_EXPORTED = (".onnx", ".pt2")


@dataclass(frozen=True)
class CheckpointFile:
    name: str
    epoch: int | None
    path: Path | None
    """The file, or None for the weights that the factory itself gives."""
    step: int | None = None


def find_checkpoints(case: Case, model: str) -> tuple[CheckpointFile, ...]:
    """A model's checkpoints in epoch order, those without an epoch after the rest."""
    spec = case.models[model]
    if not (patterns := spec.file or spec.checkpoints):
        return (CheckpointFile(OWN_WEIGHTS, None, None),)

    place = case.place("models", model, "file" if spec.file else "checkpoints")
    problems = []
    files: dict[tuple[str, Path], Path] = {}
    for pattern in patterns:
        matches = matching_files(case, pattern)
        if not matches and spec.checkpoints:
            matches = _in_folders(case, pattern)
        if not matches:
            problems.append(f"{place}: {_no_match(case, model, pattern)}")
        elif spec.checkpoints and all(path.suffix.lower() in _EXPORTED for path in matches):
            problems.append(
                f"{place}: {matches[0]} is a whole network, not weights for a factory. Give it as "
                "`file`, in place of `factory` and `checkpoints`."
            )
        files = {(path.stem, path.resolve()): path for path in matches} | files
    if problems:
        raise CaseError(*problems)

    def stored(name: str) -> int | None:
        return None if spec.file else _stored_epoch(paths[name])

    try:
        for path in files.values():
            check_model_size(path)
        paths = checkpoint_names(sorted(files.values()))
        named = epochs_in_names(paths, stored)
    except InputError as error:
        raise CaseError(f"{place}: {error}") from error
    steps = steps_in_names(paths)
    found = (
        CheckpointFile(name, named[name] if name in named else stored(name), path, steps.get(name))
        for name, path in paths.items()
    )
    return tuple(sorted(found, key=lambda file: _order(file, numbered=file.name in named)))


def matching_files(case: Case, pattern: str) -> list[Path]:
    """What a pattern matches, less the logs and hidden files that a wide wildcard sweeps up."""
    if (named := case.path(pattern)).is_file():
        return [named]
    return [
        path
        for path in case.glob(pattern)
        if not path.is_dir()
        and not path.name.startswith((".", "events.out.tfevents."))
        and not path.name.endswith(_EXTERNAL_DATA)
        and path.suffix.lower() not in _NEVER_WEIGHTS
    ]


def _in_folders(case: Case, pattern: str) -> list[Path]:
    """The weights in folders that Hugging Face or MLflow wrote. Empty unless each holds some."""
    folders = [path for path in case.glob(pattern) if path.is_dir()]
    files = [[one / name for name in _IN_FOLDERS if (one / name).is_file()] for one in folders]
    return [found[0] for found in files] if all(files) else []


def _stored_epoch(path: Path) -> int | None:
    # Hugging Face's Trainer notes it beside the weights. One that is under way counts.
    log = path.parent / "trainer_state.json"
    SizeLimit.TRAINING_LOG.check_file(log)
    with suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
        state = json.loads(log.read_bytes())
        if path.parent.name == f"checkpoint-{state['global_step']}":
            return math.ceil(round(float(state["epoch"]), 6))
    from safety_case.models.checkpoints.weights import stored_epoch

    return stored_epoch(path)


def _order(file: CheckpointFile, *, numbered: bool) -> tuple[object, ...]:
    # Within one epoch `best` comes before `epoch_200`, so the last checkpoint is the numbered one.
    step = numbered and (step_in_name(file.name) or 0)
    within = (numbered, step, fraction_in_name(file.name))
    return (file.epoch is None, file.epoch or 0, *within, natural_order(file.name))


def _no_match(case: Case, model: str, pattern: str) -> str:
    path = case.path(pattern)
    if case.models[model].training is not None:
        way_out = f"Run `safety-case train {case.file}` first."
    elif empty := [one for one in case.glob(pattern) if one.is_dir() and not any(one.iterdir())]:
        way_out = f"The folder {empty[0]} is empty: wait until it is written, or remove it."
    elif path.is_dir():
        way_out = f"That is a folder: name the files in it, as in `{pattern.rstrip('/')}/*.pt`."
    else:
        way_out = "Paths are relative to the case file."
    return f"`{pattern}` matches no checkpoint file (looked for {path}). {way_out}"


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
    """Name each file by its stem or, if each has a folder, by the part of the path that differs."""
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
    """The step in each name, if the names differ in nothing else.

    Otherwise it is empty, since a name such as `iter_2k` or `final` may be the latest.
    """
    steps = {name: step for name in names if (step := step_in_name(name)) is not None}
    alike = len({_STEP.sub("", name) for name in names}) == 1
    return steps if alike and len(steps) == len(names) else {}


def later_run(path: Path, other: Path) -> bool:
    """Whether `path` is of a later run than `other`, as `version_1` is beside `version_0`."""
    own, others = (list(map(int, _RUN.findall(one.as_posix()))) for one in (path, other))
    return len(own) == len(others) and own > others


def fraction_in_name(name: str) -> float:
    """The fraction of the epoch in a name, which puts `epoch_1.25` before `epoch_1.5`."""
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
    """The number before the word `epoch`, as in `net_10_epoch_92`, unless it is another figure."""
    if (found := _BEFORE.search(name)) is None:
        return None
    *words, number = found.groups("")
    return None if _OTHER_FIGURE.fullmatch("".join(words).lower()) else int(number)


def _in_order(epochs: Mapping[str, int]) -> list[str]:
    return sorted(epochs, key=lambda name: (epochs[name], name))
