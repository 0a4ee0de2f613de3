"""Records to strict JSON and back, by their own annotations.

A field that a file lacks takes its default, and one that a record lacks is passed over. So adding
a field with a default keeps the format, and anything else needs a new one.
"""

import dataclasses
import datetime
import functools
import json
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np

from safety_case.errors import BundleError

Json = Any
Encoders = Mapping[type, Callable[[Any], Json]]
Decoders = Mapping[type, Callable[[Json], Any]]
Record = TypeVar("Record")

# JSON has no such numbers, so they are written as these strings.
NON_FINITE = ("nan", "inf", "-inf")


def encode(value: object, special: Encoders | None = None) -> Json:
    """Plain JSON values for a record. `special` takes over for the types that it names."""
    if special and (encoder := special.get(type(value))):
        return encoder(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(key): encode(item, special) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, special) for item in value]
    if special and isinstance(value, np.ndarray) and np.ndarray in special:
        return special[np.ndarray](value)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: encode(getattr(value, field.name), special) for field in fields}
    raise BundleError(f"A value of the type {type(value).__name__} cannot be stored in a bundle.")


def decode(kind: type[Record], data: Json, place: str, special: Decoders | None = None) -> Record:
    """The record that `data` encodes. An error names `place` and the key within it."""
    try:
        return typing.cast(Record, _decode(kind, data, "", special or {}))
    except _Mismatch as error:
        raise BundleError(f"{place}: {error}. The file is damaged or was edited.") from None


def dump(data: Json) -> bytes:
    text = json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, which this turns into JSON escapes.
    return text.encode("utf-8", "backslashreplace")


def parse(content: bytes, place: str) -> dict[str, Json]:
    """Refuses what two JSON readers could read differently, such as a key given twice."""
    try:
        data = json.loads(
            content.decode("utf-8"),
            object_pairs_hook=_without_repeats,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{place}: is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise BundleError(f"{place}: does not hold a JSON object.")
    return data


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    data = dict(pairs)
    if len(data) < len(pairs):
        raise ValueError("an object has the same key twice")
    return data


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


class _Mismatch(Exception):
    pass


@functools.cache
def _fields(kind: Any) -> tuple[tuple[str, Any, bool], ...]:
    """The name and the type of each field, and whether it is required."""
    hints, missing = typing.get_type_hints(kind), dataclasses.MISSING
    return tuple(
        (field.name, hints[field.name], field.default is missing is field.default_factory)
        for field in dataclasses.fields(kind)
    )


def _decode(hint: Any, data: Json, key: str, special: Decoders) -> Any:
    if hint is Any or (hint in (str, int, bool, float, types.NoneType) and type(data) is hint):
        return data
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    # NumPy's `NDArray` is an alias that newer releases do not expand until asked.
    origin = typing.get_origin(getattr(origin, "__value__", None)) or origin
    if origin in (typing.Union, types.UnionType):
        return _decode_union(arguments, data, key, special)
    if origin in special:
        return special[origin](data)
    if origin is Literal and any(type(data) is type(a) and data == a for a in arguments):
        return data
    if origin in (dict, Mapping) and isinstance(data, dict):
        return {
            arguments[0](name): _decode(arguments[1], item, f"{key}.{name}", special)
            for name, item in data.items()
        }
    if origin in (tuple, list) and isinstance(data, list):
        repeated = origin is list or arguments[-1] is Ellipsis
        hints = (arguments[0],) * len(data) if repeated else arguments
        if len(hints) == len(data):
            return origin(_decode(hints[i], x, f"{key}[{i}]", special) for i, x in enumerate(data))
    if dataclasses.is_dataclass(origin) and isinstance(data, dict):
        return _decode_record(origin, data, key, special)
    try:
        if origin is float and (type(data) is int or data in NON_FINITE):
            number = float(data)
            # A whole number stays one, so that a record is written again as the same bytes.
            return data if type(data) is int else number
        if origin in (datetime.date, datetime.datetime) and isinstance(data, str):
            return origin.fromisoformat(data)
    except (ValueError, OverflowError):
        pass
    raise _Mismatch(f"`{key.lstrip('.')}` cannot be {json.dumps(data)[:60]}")


def _decode_union(options: tuple[Any, ...], data: Json, key: str, special: Decoders) -> Any:
    if data is None and types.NoneType in options:
        return None
    *others, last = (option for option in options if option is not types.NoneType)
    for option in others:
        try:
            return _decode(option, data, key, special)
        except _Mismatch:
            continue
    return _decode(last, data, key, special)


def _decode_record(kind: Any, data: dict[str, Json], key: str, special: Decoders) -> Any:
    values = {}
    for name, hint, required in _fields(kind):
        if name in data:
            values[name] = _decode(hint, data[name], f"{key}.{name}", special)
        elif required:
            raise _Mismatch(f"`{f'{key}.{name}'.lstrip('.')}` is missing")
    return kind(**values)
