"""Where a training run writes, worked out from where the gate will read."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from safety_case.case.parsing.paths import expand
from safety_case.case.records import Case
from safety_case.case.sections.models import Training
from safety_case.errors import CaseError
from safety_case.models.checkpoints.discovery import epoch_in_name

_EPOCH_WORD = re.compile(r"(.*?)(epoch[ _=.-]?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Destination:
    periodic: dict[int, Path]
    """By epoch."""
    best: Path
    log: Path
    journal: Path
    """Hidden, so that no pattern takes it for a checkpoint."""

    @property
    def checkpoints(self) -> list[Path]:
        return [*self.periodic.values(), self.best]


def find_destination(case: Case, model: str, recipe: Training) -> Destination:
    """`runs/*.pt` gives `runs/epoch_10.pt`, `runs/best.pt` and so on; `net_*.pt` adds `net_`."""
    spec = case.models[model]
    typed = spec.checkpoints[0]
    pattern = case.path(typed)
    before, star, after = pattern.name.partition("*")
    if not star or re.search(r"[*?\[]", before + after):
        before, after = "", pattern.suffix
    parts = _EPOCH_WORD.fullmatch(before)
    assert parts is not None
    stem, word = parts[1], parts[2] or "epoch_"
    ending = after if "." in after else f"{after}.pt"

    every = recipe.checkpoint_every
    epochs = [*range(every, recipe.epochs, every), recipe.epochs]
    folder = pattern.parent
    found = Destination(
        periodic={epoch: folder / f"{stem}{word}{epoch}{ending}" for epoch in epochs},
        best=folder / f"{stem}best{ending}",
        log=folder / f"{stem}log.csv" if spec.log is None else case.path(spec.log),
        journal=folder / f".{stem}training",
    )
    if (
        re.search(r"[*?]", expand(typed).rpartition("/")[0])
        or not any(_matches(path.name, pattern.name) for path in found.checkpoints)
        or any(epoch_in_name(path.stem) != epoch for epoch, path in found.periodic.items())
    ):
        raise CaseError(
            f"{case.place('models', model, 'checkpoints')}: training writes `epoch_N` and `best` "
            f"files into one folder, and `{typed}` does not lead to them. Write it like "
            f"`runs/{model}/*.pt`."
        )
    if found.log.suffix.lower() == ".npz":
        raise CaseError(
            f"{case.place('models', model, 'log')}: training writes its log as text. End the "
            "name in `.csv` or `.tsv`."
        )
    return found


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("[", "[[]"))
