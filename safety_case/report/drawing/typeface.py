"""The report's fonts, which Matplotlib ships, and the room that text takes in them."""

import functools
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from PIL import ImageFont

POINT = 25.4 / 72
"""In millimetres, the unit of all layout."""


@dataclass(frozen=True)
class Face:
    family: str
    weight: int
    style: str
    file: str


FACES = (
    Face("DejaVu Sans", 400, "normal", "DejaVuSans.ttf"),
    Face("DejaVu Sans", 700, "normal", "DejaVuSans-Bold.ttf"),
    Face("DejaVu Sans", 400, "italic", "DejaVuSans-Oblique.ttf"),
    Face("DejaVu Sans Mono", 400, "normal", "DejaVuSansMono.ttf"),
    Face("DejaVu Sans Mono", 700, "normal", "DejaVuSansMono-Bold.ttf"),
)


def font_file(name: str) -> Path:
    return Path(matplotlib.get_data_path(), "fonts", "ttf", name)


@functools.cache
def _regular() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(FACES[0].file), 1000, layout_engine=ImageFont.Layout.BASIC)


@functools.cache
def _advance(character: str) -> float:
    """In ems. Scripts that come from a fallback font get a generous guess."""
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if unicodedata.category(character) == "So" else 1.05
    own = _regular().getlength(character) / 1000
    return max(own, 0.85) if "\u0900" <= character < "\u1e00" else own


def text_width(text: str, size: float) -> float:
    """Millimetres at `size` points."""
    return sum(map(_advance, text)) * size * POINT


def wrap(text: str, width: float, size: float) -> list[str]:
    """Lines no wider than `width` millimetres. A word that is wider is cut."""
    lines = [""]
    for word in text.split():
        joined = f"{lines[-1]} {word}".lstrip()
        if text_width(joined, size) <= width:
            lines[-1] = joined
            continue
        if lines[-1]:
            lines.append("")
        room = width
        for character in word:
            step = text_width(character, size)
            if step > room:
                lines.append("")
                room = width
            lines[-1] += character
            room -= step
    return lines


def shorten(text: str, width: float, size: float, *, lines: int) -> str:
    """`text`, cut off with an ellipsis where it takes more than `lines` lines."""
    wrapped = wrap(text, width, size)
    if len(wrapped) <= lines:
        return text
    return " ".join(wrapped[:lines])[:-3].rstrip() + "…"
