"""Finds a model's checkpoint files and puts them in epoch order."""

import re
from dataclasses import dataclass
from pathlib import Path

from safety_case.case.records import Case
from safety_case.errors import CaseError
from safety_case.names import natural_order

OWN_WEIGHTS = "weights"

_EPOCH = re.compile(r"(?:epoch|(?<![a-z])ep)[ _=.-]?(\d+)", re.IGNORECASE)
_NEVER_WEIGHTS = {".csv", ".tsv", ".json", ".yaml", ".yml", ".txt", ".log", ".md", ".py"}
_EXTERNAL_DATA = (".onnx.data", ".onnx_data")


@dataclass(frozen=True)
class CheckpointFile:
    name: str
    epoch: int | None
    path: Path | None
    """None for the factory's own weights."""


def find_checkpoints(case: Case, model: str) -> tuple[CheckpointFile, ...]:
    """A model's checkpoints in epoch order, those without an epoch after the rest."""
    spec = case.models[model]
    if not (patterns := spec.file or spec.checkpoints):
        return (CheckpointFile(OWN_WEIGHTS, None, None),)

    place = case.place("models", model, "file" if spec.file else "checkpoints")
    problems = []
    paths: dict[str, Path] = {}
    for pattern in patterns:
        matches = matching_files(case, pattern)
        if not matches:
            problems.append(f"{place}: {_no_match(case, model, pattern)}")
        for path in matches:
            if (other := paths.setdefault(path.stem, path)).resolve() != path.resolve():
                problems.append(
                    f"{place}: {other} and {path} would both be the checkpoint `{path.stem}`, "
                    "since a checkpoint is named after its file. Rename one, or narrow the pattern."
                )
    if problems:
        raise CaseError(*problems)
    epochs = {name: epoch_in_name(name) if spec.file else _epoch(paths[name]) for name in paths}
    found = (CheckpointFile(name, epochs[name], path) for name, path in paths.items())
    return tuple(sorted(found, key=_order))


def matching_files(case: Case, pattern: str) -> list[Path]:
    """What a pattern matches, less the logs and hidden files that a wide wildcard sweeps up."""
    if (named := case.path(pattern)).is_file():
        return [named]
    return [
        path
        for path in case.glob(pattern)
        if not path.is_dir()
        and not path.name.startswith(".")
        and not path.name.endswith(_EXTERNAL_DATA)
        and path.suffix.lower() not in _NEVER_WEIGHTS
    ]


def epoch_in_name(name: str) -> int | None:
    """The epoch in `epoch_5`, `net-ep05` or `epoch=5-step=900`; None for none or several."""
    epochs = {int(digits) for digits in _EPOCH.findall(name)}
    return epochs.pop() if len(epochs) == 1 else None


def _epoch(path: Path) -> int | None:
    if (epoch := epoch_in_name(path.stem)) is not None:
        return epoch
    from safety_case.models.checkpoints.weights import stored_epoch

    return stored_epoch(path)


def _order(file: CheckpointFile) -> tuple[object, ...]:
    # Within one epoch `best` comes before `epoch_200`, so the last checkpoint is the numbered one.
    numbered = epoch_in_name(file.name) is not None
    return (file.epoch is None, file.epoch or 0, numbered, natural_order(file.name))


def _no_match(case: Case, model: str, pattern: str) -> str:
    path = case.path(pattern)
    if case.models[model].training is not None:
        way_out = f"Run `safety-case train {case.file}` first."
    elif path.is_dir():
        way_out = f"That is a folder: name the files in it, as in `{pattern.rstrip('/')}/*.pt`."
    else:
        way_out = "Paths are relative to the case file."
    return f"`{pattern}` matches no checkpoint file (looked for {path}). {way_out}"
