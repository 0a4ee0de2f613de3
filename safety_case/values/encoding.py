"""Turns the bytes of a text file into text, as editors and spreadsheets save it."""

import codecs
import re

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Western text has an accent here and there. Longer runs are another script's code page, and a
# UTF-8 sequence among them means that two encodings were mixed.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}|[\x81\x8d\x8f\x90\x9d]"
)


class Unreadable(ValueError):
    """A text cannot be read beyond this line."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def decode(content: bytes) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Every line of the result ends in a line feed."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    try:
        text = content.decode(encoding or _unmarked(content[:400]))
    except UnicodeDecodeError as error:
        if encoding or b"\0" in content or _NOT_WESTERN.search(content):
            cause = "the text is in an encoding that cannot be told. Save the file as UTF-8."
            raise Unreadable(content.count(b"\n", 0, error.start) + 1, cause) from None
        text = content.decode("cp1252")
    return re.sub(r"\r\r\n|\r\n?", "\n", text.lstrip("\ufeff")).rstrip("\x1a")


def _unmarked(start: bytes) -> str:
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
