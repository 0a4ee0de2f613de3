"""The base of every section of a case file, and the types of its values.

Validators receive numbers as `int` and `float`, lists as `list` and mappings as `dict`. They
report a mistake by raising `ValueError` with a whole sentence, or `Mistakes` to point at keys.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    WithJsonSchema,
    field_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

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

    schema: JsonSchemaValue

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {"anyOf": [handler(core), self.schema]}


class _OneOrList:
    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        several = handler(core)
        return {"anyOf": [several.get("items", {}), several]}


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


def none_for(*words: str) -> BeforeValidator:
    """Reads these words, such as `none` or `all`, as None. For `Annotated[X | None, ...]`."""
    return BeforeValidator(
        lambda value: None if isinstance(value, str) and value.casefold() in words else value
    )


Text = Annotated[
    str,
    BeforeValidator(as_typed),
    AfterValidator(_filled),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
"""Free text or a name, kept as it was typed: `1.10`, `010` and `no` stay what they are."""

PathText = Text
"""A path as it was typed. `Case.path` expands variables and anchors it at the case file."""

Number = Annotated[float, BeforeValidator(_number)]
"""Finite. May be typed as `0.05`, `5e-2`, `0,05` or `5%`."""

Whole = Annotated[int, BeforeValidator(_whole)]

Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Count = Annotated[Whole, Field(ge=1)]

Date = Annotated[datetime.date, BeforeValidator(_date), WithJsonSchema({"type": "string"})]

Many = Annotated[tuple[_Item, ...], BeforeValidator(_listed), _OneOrList()]
"""`Many[Text]` is a tuple that may be typed as a list or as one value."""


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @field_validator("*")
    @classmethod
    def _forget_spelling(cls, value: Any) -> Any:
        return as_json(value)
