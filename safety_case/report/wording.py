"""Numbers and lists as the report prints them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from safety_case.figures import MISSING as MISSING
from safety_case.figures import exact_percent as exact_percent
from safety_case.figures import percent as percent

_Item = TypeVar("_Item")


def score(value: float, *, limit: float | None = None) -> str:
    """Four significant digits, or as many as keep it on its own side of `limit`."""
    for digits in range(4, 18):
        text = f"{value:.{digits}g}"
        if limit is None or (float(text) < limit) == (value < limit):
            break
    return text.replace("-", "−")


def joined(*parts: str | None, by: str = " · ") -> str:
    """Parts such as model and checkpoint, without those that do not apply."""
    return by.join(part for part in parts if part)


def parameter(value: Any, *, exact: bool = False) -> str:
    """Six significant digits, since a step of a range can have seventeen."""
    if isinstance(value, float):
        return repr(value if exact else float(f"{value:.6g}")).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def setting(parameters: Mapping[str, Any], *, exact: bool = False) -> str:
    return ", ".join(
        f"{name}\u00a0=\u00a0{parameter(value, exact=exact)}"
        for name, value in sorted(parameters.items())
    )


def attributes(own: Mapping[str, str]) -> list[str]:
    return [f"{key}: {value}" for key, value in own.items()]


def chunks(items: Sequence[_Item], size: int) -> tuple[tuple[_Item, ...], ...]:
    return tuple(tuple(items[start : start + size]) for start in range(0, len(items), size))
