"""Section 6, the map: the verdict of each requirement at each checkpoint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from safety_case.assessment.records import WORST_FIRST, CheckResult
from safety_case.bundle.records import Bundle
from safety_case.report.drawing.verdict_strip import Cell, strip
from safety_case.report.views.checks import anchor
from safety_case.report.views.study.figures import PAGE_WIDTH, Key
from safety_case.report.wording import chunks, joined
from safety_case.scoring.records import CheckpointName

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


@dataclass(frozen=True)
class MapBlock:
    model: str
    axis: str
    columns: tuple[str, ...]
    pitch: float
    label_width: float
    rows: tuple[MapRow, ...]
    key: str
    """The checkpoints' names, where the columns are only numbered."""


@dataclass(frozen=True)
class VerdictMap:
    blocks: tuple[MapBlock, ...]
    legend: tuple[Key, ...]
    note: str


def verdict_map(bundle: Bundle) -> VerdictMap | None:
    outline = bundle.evidence.outline
    models = [name for name, each in outline.items() if len(each.checkpoints) > 1]
    checks = [c for c in bundle.assessment.checks if c.model in models and (c.checkpoint or c.span)]
    if not checks:
        return None
    depth, note = next(
        (detail for detail in _DETAIL if _rows_needed(checks, detail[0]) <= _MOST_ROWS), _DETAIL[-1]
    )
    # Where everything blocks, a frame round every cell would tell nothing.
    framed = not all(check.blocking for check in checks)
    blocks = [
        block
        for model in models
        for block in _blocks(bundle, model, [c for c in checks if c.model == model], depth, framed)
    ]
    samples = {str(verdict): Cell(0, 1, verdict, blocking=False) for verdict in WORST_FIRST[::-1]}
    if framed:
        samples["blocks the release"] = Cell(0, 1, "pass", blocking=True)
    keys = (Key(label, strip([cell], columns=1, pitch=5)) for label, cell in samples.items())
    return VerdictMap(tuple(blocks), tuple(keys), note)


def _row_of(check: CheckResult, depth: int) -> tuple[str, str]:
    return check.requirement, joined(*(check.supervisor, check.dataset)[:depth])


def _rows_needed(checks: Sequence[CheckResult], depth: int) -> int:
    return len({(check.model, _row_of(check, depth)) for check in checks})


def _blocks(
    bundle: Bundle, model: str, checks: Sequence[CheckResult], depth: int, framed: bool
) -> list[MapBlock]:
    checkpoints = bundle.evidence.outline[model].checkpoints
    axis, headings = _headings(checkpoints)
    by_row = defaultdict(list)
    for check in checks:
        by_row[_row_of(check, depth)].append(check)
    parts = -(-len(checkpoints) // _MOST_COLUMNS)
    size = -(-len(checkpoints) // parts)
    pitch = round(min(_WIDTH / size, 14), 2)
    label_width = round(min(PAGE_WIDTH - size * pitch, 100), 1)
    blocks = []
    for some in chunks([checkpoint.name for checkpoint in checkpoints], size):
        rows: list[MapRow] = []
        above = None
        for (requirement, label), members in by_row.items():
            if cells := _cells(members, some, framed):
                picture = strip(cells, columns=len(some), pitch=pitch)
                opens = requirement != above
                rows.append(MapRow(requirement, opens, anchor(bundle, requirement), label, picture))
                above = requirement
        if rows:
            columns = tuple(headings[name] for name in some)
            numbered = [name for name in some if headings[name].startswith("#")]
            key = "; ".join(f"{headings[name]}: {name}" for name in numbered)
            blocks.append(MapBlock(model, axis, columns, pitch, label_width, tuple(rows), key))
    return blocks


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
