"""The JSON Schema of `results.json`. Running this module writes it to `schemas/`."""

import dataclasses
import datetime
from typing import Literal

from pydantic import ConfigDict, TypeAdapter

from safety_case.assessment.records import Assessment
from safety_case.bundle.format import strict_json
from safety_case.bundle.format.strict_json import Json
from safety_case.resources import shipped


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Results(Assessment):
    """What one run of the gate concluded. Values are fractions, and null where they do not apply.

    Later versions may add fields within a format.
    """

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True, title="safety-case results")

    format: Literal[1]
    case: str
    """The name of the case file, without its extension."""
    title: str
    run: str
    date: datetime.date
    """The day on which the waivers were judged."""


def results_schema() -> dict[str, Json]:
    schema = TypeAdapter(_Results).json_schema(mode="serialization")
    for record in (schema, *schema["$defs"].values()):
        for field in record["properties"].values():
            field.pop("title", None)
    checks = schema["$defs"]["CheckResult"]
    always = ("model", "checkpoint", "supervisor", "dataset", "value", "lower", "upper", "limit")
    checks["required"] += ["waived", *always]
    schema["$defs"]["Finding"]["properties"]["numbers"]["additionalProperties"] = {
        "anyOf": [{"type": "number"}, {"enum": list(strict_json.NON_FINITE)}]
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    (shipped("schemas") / "results.schema.json").write_bytes(strict_json.dump(results_schema()))
