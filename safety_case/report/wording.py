"""Numbers and lists as the report prints them."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

MISSING = "–"
_Item = TypeVar("_Item")


def percent(value: float | None, *, limit: float | None = None, unit: str = "%") -> str:
    """Two decimals, and as many more as it takes to stay on the value's own side of `limit`.

    Nor is a value rounded to 0% or 100%, which would claim that something never happened.
    """
    if value is None:
        return MISSING
    exact = _hundredfold(value)
    if not exact.is_finite():
        return MISSING
    marks = [Decimal(0), Decimal(100), *([] if limit is None else [_hundredfold(limit)])]
    places = 2
    while any(Decimal(f"{exact:.{places}f}").compare(m) != exact.compare(m) for m in marks):
        places += 1
    return f"{exact:.{places}f}".replace("-", "−") + unit


def exact_percent(value: float, *, unit: str = "%") -> str:
    """A limit or a level as it was typed, with no rounding."""
    return f"{_hundredfold(value).normalize():f}".replace("-", "−") + unit


def _hundredfold(value: float) -> Decimal:
    # Adding zero turns -0.0 into 0.0. In decimals, because 0.07 * 100 is not 7 in floating point.
    return Decimal(repr(float(value) + 0.0)).scaleb(2)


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


def parameter(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def setting(parameters: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}\u00a0=\u00a0{parameter(value)}" for name, value in sorted(parameters.items())
    )


def chunks(items: Sequence[_Item], size: int) -> tuple[tuple[_Item, ...], ...]:
    return tuple(tuple(items[start : start + size]) for start in range(0, len(items), size))
