"""The images of scenes, small enough to keep in a bundle or a page."""

import io
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from safety_case.case.sections.models import Input
from safety_case.errors import SafetyCaseError
from safety_case.scoring.engine import CaseImages

_LONGEST_SIDE = 480


def photographs(
    images: CaseImages, wanted: Iterable[tuple[str, int]]
) -> dict[tuple[str, int], bytes]:
    """A JPEG for each set and row of an image. It is uncropped, as the labels take it."""
    from safety_case.data.images.pictures import to_pil

    found = {}
    for name, row in dict.fromkeys(wanted):
        with suppress(SafetyCaseError, OSError, LookupError):
            decoder = images.opened.sets[name].plan(Input())[0]
            image = to_pil(next(decoder.reader.read(decoder.rows[np.array([row])]))).convert("RGB")
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            image.save(file := io.BytesIO(), "JPEG", quality=80)
            found[name, row] = file.getvalue()
    return found
