"""Point estimates for every pair, whether or not a requirement judges them."""

from safety_case.assessment.checks.grounds import Grounds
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


def measure(
    grounds: Grounds,
    metric: Metric,
    model: str,
    checkpoint: str,
    supervisor: str | None,
    dataset: str | None,
) -> float:
    rows = verifying(grounds.evidence, model, dataset, inliers=metric.needs_inliers)
    return estimate(metric, grounds.observe(metric, model, checkpoint, supervisor, dataset, rows))


def measure_all(grounds: Grounds) -> tuple[Measurement, ...]:
    """Accuracy, the paper's four metrics, what requirements name, and the candidate's rates."""
    named = [r.check.metric for r in grounds.case.requirements if r.check is not None]
    everywhere = dict.fromkeys([*grounds.methods.every_pair, *named])
    found = []
    for model, outline in grounds.evidence.outline.items():
        for checkpoint in (checkpoint.name for checkpoint in outline.checkpoints):
            for supervisor in (None, *outline.supervisors):
                names = dict(everywhere)
                if supervisor is not None and grounds.release == Pair(
                    model, checkpoint, supervisor
                ):
                    names |= dict.fromkeys(grounds.methods.candidate)
                for metric in map(known_metric, names):
                    if metric.needs_supervisor != (supervisor is not None):
                        continue
                    for dataset in outline.datasets if metric.needs_outliers else (None,):
                        at = (model, checkpoint, supervisor, dataset)
                        try:
                            value = measure(grounds, metric, *at)
                        except MeasurementError:
                            value = None
                        found.append(Measurement(*at, metric.name, value))
    return tuple(found)
