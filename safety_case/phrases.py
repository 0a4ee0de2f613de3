"""Counts and lists as they stand in a sentence, for messages and for the report."""

from collections.abc import Iterable


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], *, most: int | None = 4) -> str:
    """`a, b and c`, or `a, b and 4 more`."""
    items = list(map(str, names))
    if most is not None and len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(names: Iterable[object], most: int | None = 4) -> str:
    """The same list, with each name in backticks."""
    return listed((f"`{name}`" for name in names), most=most)
