"""Reads, writes and digests files.

Text is read in the encodings that editors and spreadsheets save. A write either appears whole or
not at all, even after a kill or on a full disk. Digests of files and of values identify them in the
cache and in stored evidence, so the digest of a given value must never change.
"""

import codecs
import hashlib
import json
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safety_case.errors import InputError, os_errors
from safety_case.limits import SizeLimit

PathLike = str | os.PathLike[str]

_AT_ONCE = 1 << 16
_PACKAGE = Path(__file__).resolve().parent
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_WESTERN = re.compile(
    r"""
    \ufffd                                  # A byte that Windows-1252 does not have.
    | [^\0-\x7f\xa0]{4} | \b[À-ÿ]{2,3}\b    # Words of another script.
    | [ÂÃ][^\0-\x7fÀ-ÿ] | â[€„†ˆ‰]          # UTF-8, where two encodings were mixed.
    # Signs and letters that stand for those of Central European languages or of Turkish, in places
    # where Western languages do not have them.
    | [¹³¼¾£¥¯ºŸ][a-zà-ÿ] | [a-zà-ÿ][¿¹¼¾] | [aeiouyó]³ | ¿(?![^\n]*\?) | [ðþýÐÞÝ]
    | [a-z][ìù][a-zà-ÿ] | [èÈ][aiouáíéýk] | \b[èÈ][el] | [øØ][íáì] | [pP]øe
    | ñ(?![aeiouáéíóú]) | õ(?!e) | [œŒ](?![uiUI]) | [aeiouy]æ\b | êk | iê\b
    """,
    re.VERBOSE,
)
"""What text in another code page looks like when it is read as Windows-1252."""


class Unreadable(ValueError):
    """Raised for a text that cannot be read beyond a certain line."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, as `sha256sum` prints it."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_of(*parts: Any) -> str:
    """The SHA-256 of JSON values and arrays. Stored evidence holds such digests."""
    digest = hashlib.sha256()
    for part in parts:
        for piece in json_pieces(part):
            digest.update(piece)
        digest.update(b"\n")
    return digest.hexdigest()


def json_pieces(part: Any) -> Iterator[bytes]:
    """The JSON of a value or an array, in pieces, so that a long array's is never held whole."""
    if getattr(part, "ndim", 0) != 1 or len(part) <= _AT_ONCE:
        plain = part.tolist() if hasattr(part, "tolist") else part
        yield json.dumps(plain, sort_keys=True, default=_unshortened).encode()
        return
    for start in range(0, len(part), _AT_ONCE):
        yield b", " if start else b"["
        yield _json_list(part[start : start + _AT_ONCE].tolist())[1:-1]
    yield b"]"


def _json_list(values: list[Any]) -> bytes:
    """msgspec is much faster than `json`, and gives the same bytes for integers and plain text."""
    import msgspec

    kinds = set(map(type, values))
    if kinds == {int} or (kinds == {str} and (x := "".join(values)).isascii() and "\x7f" not in x):
        return msgspec.json.format(msgspec.json.encode(values), indent=0)
    return b"".join(json_pieces(values))


def _unshortened(value: Any) -> Any:
    """What stands in a digest for a value that JSON has no form for, with every digit in it."""
    import numpy as np

    if getattr(value, "ndim", 0):
        return value.tolist()
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return repr(value)


def file_stamp(path: Path) -> tuple[int, ...]:
    """Numbers that change with any write to a file, even one that is undone or keeps its date."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as stream:
            os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that it appears whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def shipped(name: str) -> Path:
    """The path of a folder or file that ships with the tool, such as `templates`.

    It lies inside the package in a wheel, and beside it in a checkout.
    """
    in_wheel = _PACKAGE / "shipped" / name
    return in_wheel if in_wheel.exists() else _PACKAGE.parent / name


def decode(content: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252, with line feeds for line ends.

    Raises `Unreadable` for any other encoding.
    """
    return as_utf8(content).decode()


def read_utf8(path: Path) -> bytes:
    """Reads a user's text file as `decode` does, but leaves it as UTF-8, which takes less room.

    Raises `InputError` with the file and the line at fault.
    """
    SizeLimit.TEXT_FILE.check_file(path)
    try:
        with os_errors(InputError, f"{path} cannot be read"):
            return as_utf8(path.read_bytes())
    except Unreadable as error:
        raise InputError(f"{path}:{error.line}: {error}") from None


def as_utf8(content: bytes) -> bytes:
    """What `decode` gives, as UTF-8."""
    # No encoding is guessed from the statistics of a language: with the few accents that a table
    # has, that reads `señal` as `seńal`.
    marked = [name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark)]
    even, odd = content[:400:2].count(0), content[1:400:2].count(0)
    if not marked and max(even, odd) > min(len(content), 400) / 8:
        marked = ["utf-16-be" if even > odd else "utf-16-le"]
    try:
        if marked:
            content = content.decode(marked[0]).lstrip("\ufeff").encode()
        elif not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        text = content.decode("cp1252", "replace")
        if marked or "\0" in text or _NOT_WESTERN.search(text):
            cause = "the text is in an encoding that cannot be told. Save the file as UTF-8."
            raise Unreadable(content.count(b"\n", 0, error.start) + 1, cause) from None
        content = text.encode()
    # Twice, since Python's `csv` writes two carriage returns on Windows.
    for line_end in (b"\r\n", b"\r\n", b"\r"):
        if b"\r" in content:
            content = content.replace(line_end, b"\n")
    return content.rstrip(b"\x1a")
