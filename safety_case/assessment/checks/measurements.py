"""Point estimates for every pair, whether or not a requirement judges them."""

from contextlib import suppress
from itertools import product

from safety_case.assessment.checks.grounds import Coordinates, Grounds
from safety_case.assessment.checks.observations import verifying
from safety_case.assessment.checks.plan import Pair
from safety_case.assessment.records import Measurement
from safety_case.errors import MeasurementError, suggestion
from safety_case.metrics import METRIC_NAMES, Metric, estimate, find_metric


def known_metric(name: str) -> Metric:
    metric = find_metric(name.lower())
    if metric is None:
        raise MeasurementError(f"there is no metric `{name}`.{suggestion(name, METRIC_NAMES)}")
    return metric


def measure(grounds: Grounds, metric: Metric, at: Coordinates) -> float:
    model, _, _, dataset = at
    rows = verifying(grounds.evidence, model, dataset, metric)
    return estimate(metric, grounds.observe(metric, at, rows))


def measure_all(grounds: Grounds) -> tuple[Measurement, ...]:
    """The task's usual metrics, what requirements name, and the candidate's rates."""
    named = [r.check.metric for r in grounds.case.requirements if r.check is not None]
    everywhere = dict.fromkeys([*grounds.methods.every_pair, *named])
    found = []
    for model, outline in grounds.evidence.outline.items():
        for checkpoint, supervisor in product(outline.checkpoints, (None, *outline.supervisors)):
            ships = grounds.release == Pair(model, checkpoint.name, supervisor or "")
            names = everywhere | dict.fromkeys(grounds.methods.candidate if ships else ())
            for metric in map(known_metric, names):
                has_it = metric.stands_alone and metric.serves(grounds.case.task)
                if not has_it or metric.needs_supervisor != (supervisor is not None):
                    continue
                for dataset in outline.datasets if metric.needs_outliers else (None,):
                    at, value = (model, checkpoint.name, supervisor, dataset), None
                    with suppress(MeasurementError):
                        value = measure(grounds, metric, at)
                    found.append(Measurement(*at, metric.name, value))
    return tuple(found)
