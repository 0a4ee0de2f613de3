"""A row of verdicts, each with its own sign and shade so that it reads in grey."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from safety_case.assessment.records import Verdict
from safety_case.report.drawing import svg

HEIGHT = 3.5
_COLOURS: dict[Verdict, tuple[str, str]] = {
    "pass": ("#e3f0e8", svg.GREEN),
    "fail": (svg.RED, "#ffffff"),
    "inconclusive": ("#e8c066", svg.INK),
    "error": (svg.PURPLE, "#ffffff"),
}
_SIGNS: dict[Verdict, str] = {
    "pass": "m-0.8 0l0.55 0.65l1.05 -1.35",
    "fail": "m-0.7 -0.7l1.4 1.4m0 -1.4l-1.4 1.4",
    "inconclusive": "m-0.5 -0.5a0.5 0.5 0 1 1 0.75 0.43l-0.25 0.2l0 0.3m0 0.3l0 0.3",
    "error": "m0 -1l0 1.3m0 0.35l0 0.35",
}


@dataclass(frozen=True)
class Cell:
    column: int
    columns: int
    verdict: Verdict
    blocking: bool


def strip(cells: Sequence[Cell], *, columns: int, pitch: float) -> str:
    grounds: dict[Verdict, str] = defaultdict(str)
    signs: dict[Verdict, str] = defaultdict(str)
    frames = ""
    for cell in cells:
        x, width = cell.column * pitch, cell.columns * pitch
        inset = 0.6 if cell.blocking else 0.15
        grounds[cell.verdict] += svg.rectangle(
            x + inset, inset, width - 2 * inset, HEIGHT - 2 * inset
        )
        signs[cell.verdict] += f"M{x + width / 2:.2f} {HEIGHT / 2}{_SIGNS[cell.verdict]}"
        if cell.blocking:
            frames += svg.rectangle(x + 0.2, 0.2, width - 0.4, HEIGHT - 0.4)
    elements = [
        *(svg.path(data, fill=_COLOURS[verdict][0]) for verdict, data in grounds.items()),
        *(svg.path(data, stroke=_COLOURS[v][1], width=0.3) for v, data in signs.items()),
        svg.path(frames, stroke="#000000", width=0.35),
    ]
    return svg.picture(columns * pitch, HEIGHT, elements)
