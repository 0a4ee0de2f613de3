"""The parts of a case that only the argument and the report use."""

from pydantic import Field

from safety_case.case.base import Number, PathText, Section, Text


class Context(Section):
    function: Text | None = None
    operating_domain: Text | None = None
    on_reject: Text | None = None
    assumptions: tuple[Text, ...] = ()


class Hazard(Section):
    text: Text | None = None
    triggering_conditions: dict[str, Text] = Field(default_factory=dict)


class CitedEvidence(Section):
    """Documents that support what tests cannot show."""

    data_represents_operation: tuple[Text, ...] = ()
    platform_represents_target: tuple[Text, ...] = ()


class ReportOptions(Section):
    gallery: bool = True
    logo: PathText | None = None


class PublishedFigure(Section):
    model: Text
    supervisor: Text
    dataset: Text
    metrics: dict[str, Number]
    """In the file the metrics stand beside the other keys: `auroc: 0.87`."""


class Published(Section):
    source: Text
    note: Text | None = None
    figures: tuple[PublishedFigure, ...]
