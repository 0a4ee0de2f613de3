"""Section 3: the argument. Outlines are SVG and words are HTML, so any script is set properly."""

from collections.abc import Sequence
from itertools import pairwise

from safety_case.assessment.records import Node, NodeKind
from safety_case.bundle.records import Bundle
from safety_case.report.drawing import svg
from safety_case.report.drawing.gsn_layout import TAB, WIDTH, Layout, Link, Placed, lay_out
from safety_case.report.drawing.gsn_shapes import Shape, outline, undeveloped_mark
from safety_case.report.views.identity import Fact
from safety_case.report.views.study.figures import Key

_TAB_WIDTH = 18.0
_DASH = "0.9 0.6"
_KINDS: tuple[tuple[NodeKind, str], ...] = (
    ("goal", "goal (G), challenge (CG)"),
    ("strategy", "strategy (S)"),
    ("solution", "solution (Sn)"),
    ("context", "context (C)"),
    ("assumption", "assumption (A), justification (J)"),
)


class Words:
    def __init__(self, element: Placed, top: float) -> None:
        shape = element.shape
        self.left, self.top = round(element.x, 2), round(element.y + shape.text_top - top, 2)
        self.width, self.heading, self.lines = shape.width, shape.heading, shape.lines


class Pointer:
    def __init__(self, element: Placed, top: float) -> None:
        self.left = round(element.middle[0] - _TAB_WIDTH / 2, 2)
        self.top = round(element.bottom - top, 2)
        self.width, self.diagram = _TAB_WIDTH, element.continued_in


class Band:
    """A diagram is a stack of bands, between which a page may end."""

    def __init__(self, layout: Layout, top: float, bottom: float) -> None:
        inside = [each for each in layout.elements if top <= each.y < bottom]
        self.words = [Words(each, top) for each in inside]
        self.pointers = [Pointer(each, top) for each in inside if each.continued_in]
        tabs = (svg.rectangle(p.left, p.top + top, p.width, TAB - 0.4) for p in self.pointers)
        elements = [
            *_links(layout.links),
            svg.path("".join(tabs), stroke=svg.MUTED, fill="#eef1f4"),
            *(outline(each.shape, each.x, each.y) for each in inside),
        ]
        self.height = round(bottom - top, 2)
        self.picture = svg.picture(WIDTH, self.height, elements, top=round(top, 2))


class Diagram:
    def __init__(self, number: int, layout: Layout) -> None:
        self.number, self.head = number, layout.head.id
        self.bands = [Band(layout, *ends) for ends in pairwise([0, *layout.cuts, layout.height])]
        cut = (each.shape.node for each in layout.elements if each.shape.cut)
        self.full_texts = [Fact(node.id, node.text) for node in cut]
        """Of the elements whose text is too long for their shape."""


def diagrams(bundle: Bundle) -> list[Diagram]:
    return [Diagram(*each) for each in enumerate(lay_out(bundle.argument.nodes), start=1)]


def notation() -> tuple[Key, ...]:
    """The legend of the diagrams."""
    shapes = [Key(label, _sample(kind)) for kind, label in _KINDS]
    ends = (0.5, 3.2), (8.5, 3.2)
    links = {
        "is supported by": Link("support", ends),
        "in the context of": Link("context", ends),
        "challenges": Link("challenge", ends),
    }
    arrows = [Key(label, svg.picture(9, 6.4, _links([link]))) for label, link in links.items()]
    diamond = Key("undeveloped", svg.picture(5, 6.4, [undeveloped_mark(2.5, 1.2)]))
    return (*shapes, diamond, *arrows)


def _sample(kind: NodeKind) -> str:
    node = Node("", kind, "", supported_by=("",))
    shape = Shape(node, 5.4 if kind == "solution" else 10.4, 5.4, "", (), cut=False)
    return svg.picture(11, 6.4, [outline(shape, 5.5 - shape.width / 2, 0.4)])


def _links(links: Sequence[Link]) -> list[str]:
    # Links share stretches; drawn twice, a dashed one would fill in.
    stretches = dict.fromkeys(
        (_DASH if link.relation == "challenge" else "", svg.through(ends))
        for link in links
        for ends in pairwise(link.points)
    )
    paths = {dash: "".join(data for its, data in stretches if its == dash) for dash in ("", _DASH)}
    lines = [svg.path(data, stroke=svg.INK, width=0.22, dash=dash) for dash, data in paths.items()]
    return [*lines, *dict.fromkeys(map(_arrowhead, links))]


def _arrowhead(link: Link) -> str:
    (x0, y0), (x, y) = link.points[-2:]
    length = abs(x - x0) + abs(y - y0)
    dx, dy = (x - x0) / length, (y - y0) / length
    barbs = [(x - 2 * dx + side * dy, y - 2 * dy - side * dx) for side in (0.8, -0.8)]
    data = svg.through([barbs[0], (x, y), barbs[1]], closed=link.relation != "challenge")
    fill = {"support": svg.INK, "context": "#ffffff", "challenge": "none"}[link.relation]
    return svg.path(data, stroke=svg.INK, width=0.22, fill=fill)
