"""What is laid over a scene in print: outlines, alarms and the map of its scores."""

import io
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from safety_case.report.drawing import svg
from safety_case.report.embedding import data_address
from safety_case.report.scenes.marks import ALARM, Style

_DOT = 0.75
_LEAST_SIDE = 2.4
"""Millimetres. The outline of a smaller object is drawn wider, or it would hide the object."""


def outlines(boxes: Iterable[tuple[Sequence[float], Style]], width: float, height: float) -> str:
    """The corners are shares of the width and the height."""
    paths = []
    for (left, top, right, bottom), style in boxes:
        sides = max((right - left) * width, _LEAST_SIDE), max((bottom - top) * height, _LEAST_SIDE)
        x, y = (left + right) * width - sides[0], (top + bottom) * height - sides[1]
        data = svg.rectangle(x / 2, y / 2, *sides)
        # A dark edge keeps it visible on any background.
        paths += [
            svg.path(data, stroke=svg.INK, width=round(style.width + 0.2, 2), dash=style.dash),
            svg.path(data, stroke=style.colour, width=style.width, dash=style.dash),
        ]
    return svg.picture(width, height, paths)


def pointer(corners: Sequence[float], width: float, height: float) -> str:
    """A dot at the upper left corner of an outline."""
    x, y = max(corners[0] * width - _DOT, _DOT), max(corners[1] * height - _DOT, _DOT)
    look = svg.paint(stroke=svg.INK, width=0.3, fill="#ffffff")
    return svg.picture(width, height, [f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{_DOT}" {look}/>'])


def alarms(levels: NDArray[np.float64], threshold: float) -> str:
    """A veil over the cells that have one."""
    return _png(np.where((levels >= threshold)[..., None], (*ALARM, 130), 0))


def score_map(levels: NDArray[np.float64], threshold: float) -> str:
    """From black at the image's lowest level to light grey at the threshold, and then alarms."""
    low = levels.min(initial=threshold, where=np.isfinite(levels))
    greys = np.nan_to_num(230 * (levels - low) / ((threshold - low) or 1))
    return _png(np.where((levels >= threshold)[..., None], ALARM, greys[..., None]))


def _png(pixels: NDArray[np.generic]) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG")
    return data_address(file.getvalue(), "image/png")
