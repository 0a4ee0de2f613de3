"""What every figure is made of: panels in rows, and a legend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from safety_case.report.drawing.plots import Axis, Curve, Pen, plot, swatch
from safety_case.report.wording import chunks

PAGE_WIDTH = 178.0
MOST_SETS = 9
"""Outlier sets that get plots of their own; tables hold them all."""


@dataclass(frozen=True)
class Panel:
    title: str
    picture: str
    width: float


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


def columns_for(panels: int) -> int:
    """As many as leave no row nearly empty."""
    return {1: 2, 2: 2, 4: 4, 7: 4, 8: 4}.get(panels, 3)


def panel(title: str, x: Axis, y: Axis, series: Iterable[Curve], *, columns: int) -> Panel:
    width = round((PAGE_WIDTH - 0.5) / columns, 1)
    return Panel(title, plot(x, y, series, width=width, height=40), width)


def in_rows(panels: Sequence[Panel], columns: int) -> tuple[PanelRow, ...]:
    return tuple(PanelRow("", row) for row in chunks(panels, columns))


def legend(pens: Iterable[tuple[str, Pen]]) -> tuple[Key, ...]:
    return tuple(Key(label, swatch(pen)) for label, pen in pens)
