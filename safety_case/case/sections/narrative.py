"""The parts of a case that only the argument and the report use."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

from safety_case.case.sections.checks import named_metric
from safety_case.values.fields import Many, Mistakes, Number, Section, Text
from safety_case.values.scalars import as_typed, read_number


class Context(Section):
    """What the classifier is for."""

    function: Text | None = None
    """What it does."""
    operating_domain: Text | None = None
    """The inputs that it is meant for."""
    on_reject: Text | None = None
    """What the system does with a rejected input."""
    assumptions: Many[Text] = ()

    @property
    def statements(self) -> dict[str, str | None]:
        return {
            "function": self.function,
            "operating domain": self.operating_domain,
            "reaction to a rejection": self.on_reject,
        }


class Hazard(Section):
    text: Text | None = None
    triggering_conditions: dict[str, Text] = Field(default_factory=dict)
    """A description for each id. Data sets refer to the ids with `covers`."""


class CitedEvidence(Section):
    """Documents that support what tests cannot show."""

    data_represents_operation: Many[Text] = ()
    platform_represents_target: Many[Text] = ()


class ReportOptions(Section):
    gallery: bool = True
    """Whether the report and the bundle show images from the data sets."""
    logo: Text | None = None
    """An image for the first page."""


class PublishedFigure(Section):
    model: Text
    supervisor: Text
    dataset: Text
    metrics: dict[str, Number]
    """In the file the metrics stand beside the other keys: `auroc: 0.87`."""

    @model_validator(mode="before")
    @classmethod
    def _gather_metrics(cls, typed: Any) -> Any:
        if not isinstance(typed, Mapping):
            return typed
        figure = {key: typed[key] for key in ("model", "supervisor", "dataset") if key in typed}
        beside = {key: value for key, value in typed.items() if key not in figure}
        if list(beside) == ["metrics"] and isinstance(beside["metrics"], Mapping):
            beside = dict(beside["metrics"])
        metrics: dict[str, float] = {}
        mistakes = {}
        for key, value in beside.items():
            try:
                name = named_metric(key).name
                if name in metrics:
                    raise ValueError(f"`{name}` is given twice.")
                metrics[name] = _fraction(key, str(as_typed(value)))
            except ValueError as error:
                mistakes[key] = str(error)
        if mistakes:
            raise Mistakes(mistakes)
        if not metrics:
            raise ValueError("a figure needs at least one metric, such as `auroc: 0.87`.")
        return {**figure, "metrics": metrics}


def _fraction(metric: str, typed: str) -> float:
    value = read_number(typed)
    if not 0 <= value <= 1:
        hint = f" Did you mean `{typed}%`?" if 1 < value <= 100 else ""
        raise ValueError(f"`{metric}` lies between 0 and 1, so it cannot be `{typed}`.{hint}")
    return value


class Published(Section):
    """Figures from elsewhere, which the report sets beside the measured ones."""

    source: Text
    """Where they were published."""
    note: Text | None = None
    """What limits the comparison."""
    figures: tuple[PublishedFigure, ...] = Field(min_length=1)
