"""Files as `data:` addresses, which keep the HTML in one piece."""

import base64
import io
from xml.etree import ElementTree

from PIL import Image

_RASTERS = ("PNG", "JPEG", "GIF", "WEBP")


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def image_address(content: bytes) -> str | None:
    """None for anything that both a browser and the PDF cannot show."""
    try:
        with Image.open(io.BytesIO(content), formats=_RASTERS) as image:
            image.verify()
            return data_address(content, image.get_format_mimetype() or "image/png")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        pass
    try:
        is_svg = ElementTree.fromstring(content).tag.rpartition("}")[2] == "svg"
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    return data_address(content, "image/svg+xml") if is_svg else None
