"""The base of every section of a case file, and the types of its values.

Validators receive numbers as `int` and `float`, lists as `list` and mappings as `dict`. They
report a mistake by raising `ValueError` with a whole sentence. Keys that disagree with each other
are named by their section's `mistakes`.
"""

import datetime
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

import pydantic

from safety_case.values.scalars import as_json, as_typed, read_date, read_number, read_whole

_Item = TypeVar("_Item")


class Mistakes(ValueError):
    """Raised by a section's validator: a sentence for each key at fault, shown at its line."""

    def __init__(self, by_key: Mapping[str, str]) -> None:
        super().__init__(" ".join(by_key.values()))
        self.by_key = dict(by_key)


@dataclass(frozen=True, eq=False)
class AlsoTyped:
    """Tells the editors' schema of a further form that a validator accepts."""

    schema: dict[str, Any] | None = None
    """By default, one item of the list alone."""

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        usual = handler(core)
        return {"anyOf": [usual, self.schema] if self.schema else [usual.get("items", {}), usual]}


def _number(value: Any) -> Any:
    if isinstance(value, str | bool) or hasattr(value, "typed"):
        return read_number(as_typed(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"`{value}` is not a finite number.")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str | bool) or hasattr(value, "typed"):
        return read_whole(as_typed(value))
    return value


def _date(value: Any) -> Any:
    return read_date(as_typed(value)) if isinstance(value, str | int | float) else value


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty. Fill it in, or remove it.")
    return text


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def none_for(*words: str) -> pydantic.BeforeValidator:
    """Reads these words, such as `none` or `all`, as None. For `Annotated[X | None, ...]`."""
    return pydantic.BeforeValidator(
        lambda value: None if isinstance(value, str) and value.casefold() in words else value
    )


Text = Annotated[
    str,
    pydantic.BeforeValidator(as_typed),
    pydantic.AfterValidator(_filled),
    pydantic.WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
"""Free text or a name, kept as it was typed: `1.10`, `010` and `no` stay what they are."""


Number = Annotated[float, pydantic.BeforeValidator(_number)]
"""Finite. May be typed as `0.05`, `5e-2`, `0,05` or `5%`."""

Whole = Annotated[int, pydantic.BeforeValidator(_whole)]

Positive = Annotated[Number, pydantic.Field(gt=0)]
Share = Annotated[Number, pydantic.Field(ge=0, lt=1)]
Count = Annotated[Whole, pydantic.Field(ge=1)]

Date = Annotated[
    datetime.date, pydantic.BeforeValidator(_date), pydantic.WithJsonSchema({"type": "string"})
]

Many = Annotated[tuple[_Item, ...], pydantic.BeforeValidator(_listed), AlsoTyped()]
"""`Many[Text]` is a tuple that may be typed as a list or as one value."""


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @pydantic.field_validator("*")
    @classmethod
    def _forget_spelling(cls, value: Any) -> Any:
        return as_json(value)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """Each key that does not agree with the others, and why. Its first sentence is shown."""
        return iter(())

    @pydantic.model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if found := dict(reversed(list(self.mistakes()))):
            raise Mistakes(found)
        return self
