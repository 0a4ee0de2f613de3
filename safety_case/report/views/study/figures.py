"""What every figure is made of: panels in rows, and a legend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from safety_case.report.drawing.plots import Axis, Curve, Pen, plot, swatch
from safety_case.report.wording import chunks

PAGE_WIDTH = 178.0
MOST_SETS = 9
"""Outlier sets that get plots of their own; tables hold them all."""


class Panel:
    def __init__(self, title: str, x: Axis, y: Axis, series: Iterable[Curve], columns: int) -> None:
        self.title, self.width = title, round((PAGE_WIDTH - 0.5) / columns, 1)
        self.picture = plot(x, y, series, width=self.width, height=40)


@dataclass(frozen=True)
class Key:
    label: str
    picture: str


@dataclass(frozen=True)
class PanelRow:
    title: str
    panels: tuple[Panel, ...]


@dataclass(frozen=True)
class Figure:
    caption: str
    rows: tuple[PanelRow, ...]
    legend: tuple[Key, ...]


def in_rows(panels: Sequence[Panel], columns: int) -> tuple[PanelRow, ...]:
    return tuple(PanelRow("", row) for row in chunks(panels, columns))


def legend(pens: Iterable[tuple[str, Pen]]) -> tuple[Key, ...]:
    return tuple(Key(label, swatch(pen)) for label, pen in pens)
