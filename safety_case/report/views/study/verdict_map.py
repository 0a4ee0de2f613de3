"""Section 6, the map: the verdict of each requirement at each checkpoint."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from safety_case.assessment.records import WORST_FIRST, CheckResult
from safety_case.bundle.records import Bundle
from safety_case.names import grouped
from safety_case.report.drawing.verdict_strip import Cell, strip
from safety_case.report.views.checks import anchor
from safety_case.report.views.study.figures import PAGE_WIDTH, Key
from safety_case.report.wording import chunks, joined
from safety_case.scoring.records import CheckpointName, ModelOutline

_WIDTH = 116.0
_MOST_COLUMNS = 26
_MOST_ROWS = 72
_DETAIL = (
    (2, ""),
    (1, " A cell holds the worst verdict over the outlier sets."),
    (0, " A cell holds the worst verdict over the supervisors and outlier sets."),
)


@dataclass(frozen=True)
class MapRow:
    requirement: str
    opens: bool
    """Whether it is the requirement's first row."""
    anchor: str
    label: str
    picture: str


class MapBlock:
    """As many of a model's checkpoints as fit side by side."""

    def __init__(self, model: str, outline: ModelOutline, some: Sequence[str], size: int) -> None:
        self.model = model
        self.axis, headings = _headings(outline.checkpoints)
        self.columns = tuple(headings[name] for name in some)
        self.pitch = round(min(_WIDTH / size, 14), 2)
        self.label_width = round(min(PAGE_WIDTH - size * self.pitch, 100), 1)
        self.key = "; ".join(f"{headings[x]}: {x}" for x in some if headings[x].startswith("#"))
        """The checkpoints' names, where the columns are only numbered."""
        self.rows: list[MapRow] = []


class VerdictMap:
    def __init__(self, bundle: Bundle, checks: Sequence[CheckResult]) -> None:
        for depth, note in _DETAIL:
            rows, self.note = grouped(checks, partial(_row_of, depth)), note
            if len(rows) <= _MOST_ROWS:
                break
        # Where everything blocks, a frame round every cell would tell nothing.
        framed = not all(check.blocking for check in checks)
        self.blocks = []
        for model, outline in bundle.evidence.outline.items():
            size = math.ceil(len(outline.names) / math.ceil(len(outline.names) / _MOST_COLUMNS))
            for some in chunks(outline.names, size):
                block = MapBlock(model, outline, some, size)
                for (owner, name, label), members in rows.items():
                    if owner == model and (cells := _cells(members, some, framed)):
                        picture = strip(cells, columns=len(some), pitch=block.pitch)
                        opens = not block.rows or block.rows[-1].requirement != name
                        block.rows.append(MapRow(name, opens, anchor(bundle, name), label, picture))
                self.blocks += [block] if block.rows else []
        keys = {str(verdict): Cell(0, 1, verdict, blocking=False) for verdict in WORST_FIRST[::-1]}
        if framed:
            keys["blocks the release"] = Cell(0, 1, "pass", blocking=True)
        self.legend = [Key(label, strip([one], columns=1, pitch=5)) for label, one in keys.items()]


def verdict_map(bundle: Bundle) -> VerdictMap | None:
    models = [name for name, each in bundle.evidence.outline.items() if len(each.checkpoints) > 1]
    checks = [c for c in bundle.assessment.checks if c.model in models and (c.checkpoint or c.span)]
    return VerdictMap(bundle, checks) if checks else None


def _row_of(depth: int, check: CheckResult) -> tuple[str | None, str, str]:
    return check.model, check.requirement, joined(*(check.supervisor, check.dataset)[:depth])


def _headings(checkpoints: Sequence[CheckpointName]) -> tuple[str, dict[str, str]]:
    """Epochs, and a number for each checkpoint that has no short epoch of its own."""
    headings: dict[str, str] = {}
    epochs = [checkpoint.epoch for checkpoint in checkpoints]
    numbered = 0
    for each in checkpoints:
        if each.epoch is not None and each.epoch < 1000 and epochs.count(each.epoch) == 1:
            headings[each.name] = str(each.epoch)
        else:
            numbered += 1
            headings[each.name] = f"#{numbered}"
    return "checkpoint" if numbered == len(checkpoints) else "epoch", headings


def _cells(checks: Sequence[CheckResult], names: Sequence[str], framed: bool) -> list[Cell]:
    by_place = defaultdict(list)
    for check in checks:
        covered = [n for n, name in enumerate(names) if name in (check.span or [check.checkpoint])]
        runs = [n for n in covered if n - 1 not in covered]
        for start in runs:
            end = next(n for n in covered if n >= start and n + 1 not in covered)
            by_place[start, end - start + 1].append(check)
    return [
        Cell(
            start,
            length,
            min((check.verdict for check in members), key=WORST_FIRST.index),
            framed and any(check.blocking for check in members),
        )
        for (start, length), members in by_place.items()
    ]
