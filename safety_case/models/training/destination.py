"""Where a training run writes, worked out from where the gate will read."""

import re
from fnmatch import fnmatchcase

from safety_case.case.parsing.paths import expand
from safety_case.case.records import Case
from safety_case.case.sections.models import Training
from safety_case.errors import CaseError
from safety_case.models.checkpoints.naming import epoch_in_name

_EPOCH_WORD = re.compile(r"epoch[ _=.-]?$", re.IGNORECASE)


class Destination:
    """`runs/*.pt` gives `runs/epoch_10.pt`, `runs/best.pt` and so on; `net_*.pt` adds `net_`."""

    def __init__(self, case: Case, model: str, recipe: Training) -> None:
        spec = case.models[model]
        typed = spec.checkpoints[0]
        pattern = case.path(typed)
        before, star, after = pattern.name.partition("*")
        if not star or re.search(r"[*?\[]", before + after):
            before, after = "", pattern.suffix
        stem = _EPOCH_WORD.sub("", before)
        word, ending = before[len(stem) :] or "epoch_", after if "." in after else f"{after}.pt"
        folder, every = pattern.parent, recipe.checkpoint_every
        epochs = [*range(every, recipe.epochs, every), recipe.epochs]
        self.periodic = {epoch: folder / f"{stem}{word}{epoch}{ending}" for epoch in epochs}
        self.best = folder / f"{stem}best{ending}"
        self.checkpoints = [*self.periodic.values(), self.best]
        self.log = folder / f"{stem}log.csv" if spec.log is None else case.path(spec.log)
        self.journal = folder / f".{stem}training"
        """Hidden, so that no pattern takes it for a checkpoint."""
        if (
            re.search(r"[*?]", expand(typed).rpartition("/")[0])
            or not any(_matches(path.name, pattern.name) for path in self.checkpoints)
            or any(epoch_in_name(path.stem) != epoch for epoch, path in self.periodic.items())
        ):
            raise CaseError(
                f"{case.place('models', model, 'checkpoints')}: training writes `epoch_N` and "
                f"`best` files into one folder, and `{typed}` does not lead to them. Write it like "
                f"`runs/{model}/*.pt`."
            )
        if self.log.suffix.lower() in (".npz", ".parquet", ".json") or self.log.is_dir():
            raise CaseError(
                f"{case.place('models', model, 'log')}: training writes its log as text. End the "
                "name in `.csv` or `.tsv`."
            )


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("[", "[[]"))
