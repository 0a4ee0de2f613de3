"""Section 3: the argument. Outlines are SVG and words are HTML, so any script is set properly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from safety_case.assessment.argument.goals import Kind
from safety_case.assessment.records import Node
from safety_case.bundle.records import Bundle
from safety_case.report.drawing import svg
from safety_case.report.drawing.gsn_layout import (
    TAB,
    WIDTH,
    Layout,
    Link,
    Placed,
    Relation,
    lay_out,
)
from safety_case.report.drawing.gsn_shapes import Shape, outline, undeveloped_mark
from safety_case.report.views.identity import Fact
from safety_case.report.views.study.figures import Key

_TAB_WIDTH = 18.0
_KINDS: tuple[tuple[Kind, str], ...] = (
    ("goal", "goal (G), challenge (CG)"),
    ("strategy", "strategy (S)"),
    ("solution", "solution (Sn)"),
    ("context", "context (C)"),
    ("assumption", "assumption (A), justification (J)"),
)
_RELATIONS: tuple[tuple[Relation, str], ...] = (
    ("support", "is supported by"),
    ("context", "in the context of"),
    ("challenge", "challenges"),
)


@dataclass(frozen=True)
class Words:
    left: float
    top: float
    width: float
    heading: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Pointer:
    left: float
    top: float
    width: float
    diagram: int


@dataclass(frozen=True)
class Band:
    """A diagram is a stack of bands, between which a page may end."""

    height: float
    picture: str
    words: tuple[Words, ...]
    pointers: tuple[Pointer, ...]


@dataclass(frozen=True)
class Diagram:
    number: int
    head: str
    bands: tuple[Band, ...]
    full_texts: tuple[Fact, ...]
    """Of the elements whose text is too long for their shape."""


def notation() -> tuple[Key, ...]:
    """The legend of the diagrams."""
    shapes = [Key(label, _sample(kind)) for kind, label in _KINDS]
    arrows = [
        Key(label, svg.picture(9, 6.4, _links([Link(relation, ((0.5, 3.2), (8.5, 3.2)))])))
        for relation, label in _RELATIONS
    ]
    diamond = Key("undeveloped", svg.picture(5, 6.4, [undeveloped_mark(2.5, 1.2)]))
    return (*shapes, diamond, *arrows)


def _sample(kind: Kind) -> str:
    node = Node("", kind, "", supported_by=("",))
    shape = Shape(node, 5.4 if kind == "solution" else 10.4, 5.4, "", (), cut=False)
    return svg.picture(11, 6.4, [outline(shape, 5.5 - shape.width / 2, 0.4)])


def argument_view(bundle: Bundle) -> tuple[Diagram, ...]:
    layouts = lay_out(bundle.argument.nodes)
    return tuple(_diagram(number, layout) for number, layout in enumerate(layouts, start=1))


def _diagram(number: int, layout: Layout) -> Diagram:
    bands = (_band(layout, *ends) for ends in pairwise([0, *layout.cuts, layout.height]))
    cut = (each.shape.node for each in layout.elements if each.shape.cut)
    full_texts = (Fact(node.id, node.text) for node in cut)
    return Diagram(number, layout.head.id, tuple(bands), tuple(full_texts))


def _band(layout: Layout, top: float, bottom: float) -> Band:
    inside = [each for each in layout.elements if top <= each.y < bottom]
    pointers = [
        Pointer(_tab_left(each), round(each.bottom - top, 2), _TAB_WIDTH, each.continued_in)
        for each in inside
        if each.continued_in
    ]
    tabs = "".join(svg.rectangle(p.left, p.top + top, p.width, TAB - 0.4) for p in pointers)
    elements = [
        *_links(layout.links),
        svg.path(tabs, stroke=svg.MUTED, fill="#eef1f4"),
        *(outline(each.shape, each.x, each.y) for each in inside),
    ]
    words = (
        Words(
            left=round(each.x, 2),
            top=round(each.y + each.shape.text_top - top, 2),
            width=each.shape.width,
            heading=each.shape.heading,
            lines=each.shape.lines,
        )
        for each in inside
    )
    height = round(bottom - top, 2)
    picture = svg.picture(WIDTH, height, elements, top=round(top, 2))
    return Band(height, picture, tuple(words), tuple(pointers))


def _tab_left(element: Placed) -> float:
    return round(element.middle[0] - _TAB_WIDTH / 2, 2)


def _links(links: Sequence[Link]) -> list[str]:
    # Links share stretches; drawn twice, a dashed one would fill in.
    stretches = dict.fromkeys(
        (link.relation == "challenge", svg.through(ends))
        for link in links
        for ends in pairwise(link.points)
    )
    lines = [
        svg.path(
            "".join(data for dashed, data in stretches if dashed == wanted),
            stroke=svg.INK,
            width=0.22,
            dash="0.9 0.6" * wanted,
        )
        for wanted in (False, True)
    ]
    return [*lines, *dict.fromkeys(map(_arrowhead, links))]


def _arrowhead(link: Link) -> str:
    (x0, y0), (x, y) = link.points[-2:]
    length = abs(x - x0) + abs(y - y0)
    dx, dy = (x - x0) / length, (y - y0) / length
    barbs = [(x - 2 * dx + side * dy, y - 2 * dy - side * dx) for side in (0.8, -0.8)]
    data = svg.through([barbs[0], (x, y), barbs[1]], closed=link.relation != "challenge")
    fill = {"support": svg.INK, "context": "#ffffff", "challenge": "none"}[link.relation]
    return svg.path(data, stroke=svg.INK, width=0.22, fill=fill)
