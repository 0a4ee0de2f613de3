"""Collects every problem of a file, so that one run lists them all."""

from collections.abc import Mapping

from safety_case.errors import CaseError

Keys = tuple[str | int, ...]
"""The way to a value, such as `("requirements", 2, "check")`."""

_MOST_SHOWN = 200
_LONGEST_MESSAGE = 1000


def line_of(lines: Mapping[Keys, int], keys: Keys) -> int:
    while keys and keys not in lines:
        keys = keys[:-1]
    return lines.get(keys, 1)


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Keys, int] = {}
        self.dropped: set[Keys] = set()
        """Keys that were typed but could not be read. They are not reported as missing too."""
        self._found: dict[str, tuple[str, int]] = {}

    def __len__(self) -> int:
        return len(self._found)

    @property
    def full(self) -> bool:
        """Whether further problems would not be shown, so that a slow search for one can stop."""
        return len(self._found) > _MOST_SHOWN

    def add(self, keys: Keys, message: str) -> None:
        self.add_at(line_of(self.lines, keys), message)

    def add_at(self, line: int, message: str) -> None:
        if len(message) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            message = f"{message[:half]} ... {message[-half:]}"
        self._found[f"{self.file}:{line}: {message}"] = (self.file, line)

    def beside(self, file: str) -> "Problems":
        """A collector for another file, such as a preset, whose problems count with these."""
        other = Problems(file)
        other._found = self._found
        return other

    def error(self) -> CaseError:
        found = sorted(self._found, key=self._found.__getitem__)
        if self.full:
            found[_MOST_SHOWN:] = [f"{self.file}: there are more problems than these."]
        return CaseError(*found)
