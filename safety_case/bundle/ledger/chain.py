"""A file of JSON lines that are chained by digest, and that two branches can both add to."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from graphlib import TopologicalSorter
from pathlib import Path

from filelock import FileLock

from safety_case.bundle.format import strict_json
from safety_case.bundle.format.strict_json import Json
from safety_case.errors import BundleError, os_errors
from safety_case.files import write_whole
from safety_case.version import __version__

FORMAT = 1
_RESTORE = "Restore the file from version control or a backup."


class Chain:
    """Each line names the lines that were last when it was written. Their order does not matter,
    so the lines of two branches, put one after the other, are a chain again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[str, tuple[str, Json]] = {}
        """By digest, each with its place in the file."""
        with os_errors(BundleError, f"{path}: the ledger cannot be read"):
            self._content = path.read_bytes() if os.path.lexists(path) else b""
        for number, text in enumerate(self._content.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
            if text.strip():
                line = _checked(text, f"{path}:{number}")
                self.lines.setdefault(line["digest"], (f"{path}:{number}", line))
        for place, line in self.lines.values():
            if not all(digest in self.lines for digest in line["after"]):
                raise BundleError(
                    f"{place}: the ledger has lost a line before this one. {_RESTORE}"
                )

    def in_order(self) -> list[tuple[str, Json]]:
        """Each line after all that it follows, whatever the file's order and the runs' clocks."""
        depth: dict[str, int] = {}
        earlier = {digest: line["after"] for digest, (_, line) in self.lines.items()}
        for digest in TopologicalSorter(earlier).static_order():
            depth[digest] = 1 + max((depth[other] for other in earlier[digest]), default=0)
        return [self.lines[digest] for digest in sorted(depth, key=lambda one: (depth[one], one))]

    def append(self, entry: Json) -> None:
        followed = {digest for _, line in self.lines.values() for digest in line["after"]}
        line = {"format": FORMAT, **entry, "after": sorted(self.lines.keys() - followed)}
        line["digest"] = _digest(line)
        if self._content[-1:] not in (b"", b"\n"):
            self._content += b"\n"
        self._content += json.dumps(line, allow_nan=False).encode() + b"\n"
        with os_errors(BundleError, f"{self.path}: the ledger cannot be written"):
            write_whole(self.path.resolve(), self._content)
        self.lines[line["digest"]] = str(self.path), line


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """So that two runs at once count each other, and neither loses the other's line."""
    with ExitStack() as stack:
        # Where files cannot be locked or made, writing the line reports what matters.
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.resolve().with_name(f".{path.name}.lock")))
        yield


def _checked(text: bytes, place: str) -> Json:
    if text.startswith((b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")):
        raise BundleError(
            f"{place}: the ledger holds the marks of a merge conflict. Delete the marks, and keep "
            "the lines of both sides."
        )
    try:
        line = strict_json.parse(text, place)
    except BundleError as error:
        raise BundleError(f"{error} The ledger is damaged. {_RESTORE}") from None
    if isinstance(stated := line.get("format"), int) and stated > FORMAT:
        raise BundleError(
            f"{place}: this line of the ledger has format {stated}, and safety-case {__version__} "
            f"reads formats up to {FORMAT}. Upgrade safety-case."
        )
    if line.get("digest") != _digest(line) or not isinstance(line.get("after"), list):
        raise BundleError(f"{place}: this line of the ledger was changed or damaged. {_RESTORE}")
    return line


def _digest(line: Json) -> str:
    content = {key: value for key, value in line.items() if key != "digest"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
