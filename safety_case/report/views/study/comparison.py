"""Section 6, the tables: all pairs in the paper's layout, and published figures beside them."""

from dataclasses import dataclass

from safety_case.bundle.records import Bundle
from safety_case.metrics import PAPER_METRICS, find_metric
from safety_case.report.drawing.typeface import text_width
from safety_case.report.views.lookup import leading_checkpoint, measured, metric_title
from safety_case.report.wording import MISSING, chunks, percent

_SIDE_BY_SIDE = 4
_PAIR_LABELS = ("Outlier set", "Supervisor")


@dataclass(frozen=True)
class GridRow:
    labels: tuple[str, ...]
    cells: tuple[str, ...]


@dataclass(frozen=True)
class GridGroup:
    title: str
    rows: tuple[GridRow, ...]


@dataclass(frozen=True)
class Grid:
    """Each of `columns` is divided into `parts`, where there are any."""

    labels: tuple[str, ...]
    columns: tuple[str, ...]
    parts: tuple[str, ...]
    groups: tuple[GridGroup, ...]


@dataclass(frozen=True)
class PublishedView:
    source: str
    note: str
    grids: tuple[Grid, ...]


def pairs_grid(bundle: Bundle) -> Grid | None:
    """Supervisors stand side by side, as in the paper, where few and short names allow it."""
    outlines = bundle.evidence.outline
    names = list(dict.fromkeys(name for each in outlines.values() for name in each.supervisors))
    across = len(names) <= _SIDE_BY_SIDE and all(text_width(name, 6) < 10.5 for name in names)
    values = measured(bundle)
    metrics = [name for name in PAPER_METRICS if any(key[4] == name for key in values)]
    groups = []
    for model, outline in outlines.items():
        checkpoint = leading_checkpoint(bundle, model) or ""
        sharing_a_row = [names] if across else [[name] for name in outline.supervisors]
        rows = []
        for dataset in outline.datasets:
            for position, together in enumerate(sharing_a_row):
                cells = tuple(
                    _cell(bundle, values.get((model, checkpoint, name, dataset, metric)), metric)
                    for metric in metrics
                    for name in together
                )
                labels = (dataset,) if across else ("" if position else dataset, together[0])
                rows.append(GridRow(labels, cells))
        accuracy = values.get((model, checkpoint, None, None, "accuracy"))
        title = f"{model} at {checkpoint}"
        if accuracy is not None:
            title += f", accuracy {_cell(bundle, accuracy, 'accuracy')}%"
        if rows:
            groups.append(GridGroup(title, tuple(rows)))
    if not groups or not metrics:
        return None
    return Grid(
        labels=("Outlier set",) if across else _PAIR_LABELS,
        columns=tuple(map(_heading, metrics)),
        parts=tuple(names) if across else (),
        groups=tuple(groups),
    )


def published_view(bundle: Bundle) -> PublishedView | None:
    published = bundle.case.published
    if published is None:
        return None
    values = measured(bundle)
    metrics = list(dict.fromkeys(name for figure in published.figures for name in figure.metrics))
    grids = []
    for some in chunks(metrics, 4):
        rows: dict[str, list[GridRow]] = {}
        for figure in published.figures:
            known = figure.model in bundle.evidence.outline
            checkpoint = leading_checkpoint(bundle, figure.model) if known else None
            cells: list[str] = []
            for metric in some:
                key = (figure.model, checkpoint or "", figure.supervisor, figure.dataset, metric)
                ours = values.get(key, values.get((*key[:2], None, None, metric)))
                cells += [_cell(bundle, ours, metric), percent(figure.metrics.get(metric), unit="")]
            title = f"{figure.model} at {checkpoint}" if checkpoint else figure.model
            row = GridRow((figure.dataset, figure.supervisor), tuple(cells))
            rows.setdefault(title, []).append(row)
        groups = tuple(GridGroup(title, tuple(each)) for title, each in rows.items())
        headings = tuple(map(_heading, some))
        grids.append(Grid(_PAIR_LABELS, headings, ("measured", "published"), groups))
    return PublishedView(published.source, published.note or "", tuple(grids))


def _heading(name: str) -> str:
    metric = find_metric(name)
    arrow = "" if metric is None else "\u00a0↑" if metric.higher_is_better else "\u00a0↓"
    return metric_title(name) + arrow


def _cell(bundle: Bundle, value: float | None, metric: str) -> str:
    if value is None:
        return MISSING
    checks = (each.check for each in bundle.case.requirements)
    limits = [c.limit for c in checks if c and c.metric == metric and c.form == "value"]
    nearest = min(limits, key=lambda limit: abs(limit - value), default=None)
    return percent(value, limit=nearest, unit="")
