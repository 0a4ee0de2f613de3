"""Section 4, second half: metrics, bounds, supervisors, their search and their calibration."""

from dataclasses import dataclass

from safety_case.bundle.records import Bundle
from safety_case.case.sections.supervisors import SupervisorSpec
from safety_case.metrics import BOUND_METHODS, find_metric
from safety_case.phrases import counted, listed
from safety_case.report.views.identity import threshold_of
from safety_case.report.views.lookup import leading_checkpoint, metrics_in_use, scores_at
from safety_case.report.wording import (
    MISSING,
    exact_percent,
    joined,
    parameter,
    percent,
    score,
    setting,
)
from safety_case.scoring.records import PairScores

_RIGOUR = {
    "exact": "proved",
    "simulated": "checked by simulation, not proved",
    "approximate": "approximate (≈): may pass more often than stated",
}


@dataclass(frozen=True)
class MetricRow:
    name: str
    title: str
    better: str
    definition: str


@dataclass(frozen=True)
class BoundRow:
    metrics: str
    method: str
    description: str
    rigour: str


@dataclass(frozen=True)
class SupervisorRow:
    name: str
    method: str
    description: str
    searched: str
    known_limits: tuple[str, ...]


@dataclass(frozen=True)
class SettingRow:
    pair: str
    supervisor: str
    parameters: str
    search: str
    threshold: str


@dataclass(frozen=True)
class MethodView:
    metrics: tuple[MetricRow, ...]
    bounds: tuple[BoundRow, ...]
    point_estimates: str
    """The requirements that were judged without a bound."""
    supervisors: tuple[SupervisorRow, ...]
    calibration: str
    settings: tuple[SettingRow, ...]


def method_view(bundle: Bundle) -> MethodView:
    case = bundle.case
    metrics = filter(None, map(find_metric, dict.fromkeys(["accuracy", *metrics_in_use(bundle)])))
    return MethodView(
        metrics=tuple(
            MetricRow(m.name, m.title, "higher" if m.higher_is_better else "lower", m.definition)
            for m in metrics
        ),
        bounds=_bounds(bundle),
        point_estimates=listed(
            (r.id for r in case.requirements if r.check and r.confidence is None), most=None
        ),
        supervisors=tuple(map(_supervisor, case.supervisors.values())),
        calibration=_calibration(bundle),
        settings=_settings(bundle),
    )


def _bounds(bundle: Bundle) -> tuple[BoundRow, ...]:
    used: dict[tuple[str, int, str], dict[str, None]] = {}
    for check in bundle.assessment.checks:
        if check.bound and check.rigour and check.metric and check.confidence is not None:
            quantity = check.metric if check.kind == "value" else f"{check.kind}({check.metric})"
            used.setdefault((check.bound, check.bound_version, check.rigour), {})[quantity] = None
    return tuple(
        BoundRow(
            ", ".join(quantities),
            f"{method}, version\u00a0{version}",
            BOUND_METHODS.get(method, ""),
            _RIGOUR[rigour],
        )
        for (method, version, rigour), quantities in used.items()
    )


def _supervisor(spec: SupervisorSpec) -> SupervisorRow:
    ranges = [
        f"{name} in {', '.join(map(parameter, values))}"
        if len(values) <= 10
        else f"{name} in {len(values)} steps from {parameter(values[0])} to {parameter(values[-1])}"
        for name, values in spec.grid.items()
        if len(values) > 1
    ]
    when = "at every checkpoint" if spec.tune_at == "each" else "once for each model"
    members = f" It combines {listed(spec.members, most=None)}." if spec.members else ""
    return SupervisorRow(
        name=spec.name,
        method="" if spec.method == spec.name else spec.method,
        description=(spec.description + members).strip(),
        searched=f"{'; '.join(ranges)}; {when}." if ranges else "",
        known_limits=spec.known_limits,
    )


def _calibration(bundle: Bundle) -> str:
    thresholds = bundle.assessment.thresholds
    rates = [t.false_rejection_rate for t in thresholds if t.false_rejection_rate is not None]
    sentences = []
    if len(rates) < len(thresholds):
        sentences.append(
            "The candidate's threshold is given in the case; this run did not derive it."
        )
    if rates:
        sentences.append(
            f"A calibrated threshold is set on the calibration inliers to reject r = "
            f"{exact_percent(rates[0])} of them: it lies just above the score of rank "
            "⌈(n + 1)(1 − r)⌉ among n independent samples. It is then frozen, and is the same for "
            "every outlier set. It meets r on average only."
        )
    return " ".join(sentences) or "No threshold was set in this run."


def _settings(bundle: Bundle) -> tuple[SettingRow, ...]:
    rows = []
    for model in bundle.evidence.outline:
        scores = scores_at(bundle, model, leading_checkpoint(bundle, model))
        if scores is None:
            continue
        from_table = bundle.evidence.models[model].from_table
        for position, (supervisor, pair) in enumerate(scores.pairs.items()):
            threshold = threshold_of(bundle, model, scores.name, supervisor)
            value = threshold.value if threshold else None
            rows.append(
                SettingRow(
                    pair="" if position else joined(model, scores.name),
                    supervisor=supervisor,
                    parameters=setting(pair.parameters) or ("not known" if from_table else "none"),
                    search="not known"
                    if from_table and not pair.parameters
                    else _search(bundle, model, supervisor, pair),
                    threshold=MISSING if value is None else score(value),
                )
            )
    return tuple(rows)


def _search(bundle: Bundle, model: str, supervisor: str, pair: PairScores) -> str:
    search = pair.search
    if search is None:
        others = bundle.evidence.models[model].checkpoints.values()
        found = (each.pairs[supervisor].search for each in others if supervisor in each.pairs)
        spec = bundle.case.supervisors.get(supervisor)
        once = spec is not None and spec.tune_at == "release"
        search = next(filter(None, found), None) if once else None
    if search is None:
        return "none"
    scored = [trial for trial in search.trials if trial.auroc is not None]
    text = (
        f"{search.strategy}, {counted(len(search.trials), 'setting')}, at {search.checkpoint} on "
        f"{listed(search.datasets, most=4)}."
    )
    if scored:
        values = [trial.auroc for trial in scored if trial.auroc is not None]
        chosen = [trial.auroc for trial in scored if trial.parameters == pair.parameters]
        text += f" Tuning AUROC {percent(min(values))} to {percent(max(values))}"
        text += f"; chosen: {percent(chosen[-1])}." if chosen else "."
    if estimated := sum(not trial.exact for trial in scored):
        text += f" Estimated for {counted(estimated, 'setting')}."
    if unfitted := len(search.trials) - len(scored):
        text += f" {unfitted} could not be fitted."
    return text
