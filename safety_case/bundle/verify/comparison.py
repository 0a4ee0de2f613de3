"""Holds recorded values to recomputed ones, allowing for the last digits of another machine."""

import json
import math
import re
from collections.abc import Iterator

from safety_case.bundle.exports.escaping import one_line
from safety_case.bundle.format.strict_json import Json

_RELATIVE = 1e-9
_ABSOLUTE = 1e-11
_FINDINGS_LAST_PLACE = 1e-6
# These are copied or picked, never summed, so every machine gives the same bits.
_EXACT = frozenset(("limit", "confidence", "threshold", "thresholds", "parameters", "score"))
_PROSE = frozenset(("message", "reason", "text", "entries", "open_items", "gap"))
_LISTS = (list, tuple)
_DECIMAL = re.compile(r"(\d+\.\d+)")
_NAMING = ("model", "checkpoint", "supervisor", "dataset", "metric", "requirement", "name", "kind")


class Comparison:
    """Remembers whether any last digit differed, since only then may a rounded one differ."""

    def __init__(self) -> None:
        self.last_digits_differ = False

    def differences(self, recorded: Json, recomputed: Json) -> list[str]:
        found = list(self._walk(recorded, recomputed, "", (), exact=False))
        return [
            f"{place} {_contrast(was, now)}"
            for place, keys, was, now in found
            if not (self.last_digits_differ and _rounds_alike(keys, was, now))
        ]

    def _walk(
        self, was: Json, now: Json, place: str, keys: tuple[str, ...], *, exact: bool
    ) -> Iterator[tuple[str, tuple[str, ...], Json, Json]]:
        if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
            for key in now:
                inner = f"{place}.{key}" if place else key
                strict = exact or key in _EXACT
                yield from self._walk(was[key], now[key], inner, (*keys, key), exact=strict)
        elif isinstance(was, _LISTS) and isinstance(now, _LISTS) and len(was) == len(now):
            for position, (one, other) in enumerate(zip(was, now, strict=True)):
                inner = f"{place}[{_name(other) or position}]"
                yield from self._walk(one, other, inner, keys, exact=exact)
        elif was != now or isinstance(was, bool) != isinstance(now, bool):
            if not exact and _close(was, now):
                self.last_digits_differ = True
            else:
                yield one_line(place, 200), keys, was, now


def _close(was: Json, now: Json) -> bool:
    numbers = isinstance(was, float) and isinstance(now, float)
    return numbers and math.isclose(was, now, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)


def _rounds_alike(keys: tuple[str, ...], was: Json, now: Json) -> bool:
    if "numbers" in keys and isinstance(was, float) and isinstance(now, float):
        return abs(was - now) < 1.5 * _FINDINGS_LAST_PLACE
    if not (keys[-1] in _PROSE and isinstance(was, str) and isinstance(now, str)):
        return False
    one, other = _DECIMAL.split(was), _DECIMAL.split(now)
    return one[::2] == other[::2] and all(
        a.index(".") - len(a) == b.index(".") - len(b)
        and abs(int(a.replace(".", "")) - int(b.replace(".", ""))) <= 1
        for a, b in zip(one[1::2], other[1::2], strict=True)
    )


def _name(entry: Json) -> str:
    if not isinstance(entry, dict):
        return ""
    return str(entry.get("id") or " ".join(str(entry[key]) for key in _NAMING if entry.get(key)))


def _contrast(was: Json, now: Json) -> str:
    if isinstance(was, _LISTS) and isinstance(now, _LISTS):
        recorded, recomputed = ({_name(e) or _shown(e) for e in side} for side in (was, now))
        lacks, adds = sorted(recomputed - recorded), sorted(recorded - recomputed)
        example = f"; it lacks {lacks[0]}" if lacks else f"; it adds {adds[0]}" if adds else ""
        return f"has {len(was)} entries, but recomputing gives {len(now)}{one_line(example, 200)}."
    return f"is recorded as {_shown(was)}, but recomputing gives {_shown(now)}."


def _shown(value: Json) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), 200)
