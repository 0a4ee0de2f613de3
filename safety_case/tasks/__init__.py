"""From a model's outputs and a set's labels to the units that every metric counts."""

from safety_case.case.sections.models import Model
from safety_case.tasks.classification import Classification
from safety_case.tasks.protocol import Task


def task_of(model: Model) -> Task:
    """The one place that knows which tasks there are."""
    return Classification()
