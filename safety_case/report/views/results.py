"""Section 5: the checks that decide, their course under corruptions, two models back to back, and a
scene's results by object.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from safety_case.assessment import (
    PICTURED,
    Candidate,
    CheckResult,
    Comparison,
    Disagreement,
    Rows,
    Selection,
    SeverityCurve,
    all_scores,
    counts_images,
    deciding_checks,
    is_on,
    known_metric,
    observe,
    sample_set,
    selections,
    severity_curves,
    tally,
    verifying,
    worst_first,
)
from safety_case.bundle import Bundle
from safety_case.data import among
from safety_case.errors import MeasurementError
from safety_case.metrics import estimate
from safety_case.names import INLIERS, grouped
from safety_case.phrases import counted, listed, percent
from safety_case.report.drawing.plots import COLOURS, GUIDE, LIMIT, Axis, Curve, Pen, fitted
from safety_case.report.drawing.svg import image_address
from safety_case.report.views.checks import CheckRow, SliceRow, anchor, levels, rule
from safety_case.report.views.gallery import class_text, gallery, sample_text, scene_gallery
from safety_case.report.views.lookup import measured, quality_of, words_of
from safety_case.report.views.parts import (
    Figure,
    Grid,
    GridGroup,
    GridRow,
    Panel,
    Paragraph,
    chunks,
    in_rows,
    joined,
    legend,
)
from safety_case.report.views.separation import separation_figure
from safety_case.tasks import SIZE, TASKS, UNSEEN

_MOST_ROWS, _FEWEST_ROWS = 120, 3
"""The rows are shared among the requirements, each of which gets at least a few."""
_MOST_SLICED_CHECKS = 6
_MOST_SLICES = 10
_VALUE, _BOUND = (
    Pen(COLOURS[0], marker="o"),
    Pen(COLOURS[0], GUIDE.dash, marker="s", fill="#ffffff"),
)
_COLUMNS = 3


class SliceTable:
    def __init__(self, bundle: Bundle, check: CheckResult) -> None:
        self.title = f"{check.id}: {rule(bundle, check)}"
        self.rows = [SliceRow(check, part) for part in check.slices[:_MOST_SLICES]]
        self.total, self.levels = len(check.slices), levels(check)


class ResultsView:
    """Section 5, with each requirement's checks together, and the worst first."""

    def __init__(self, bundle: Bundle) -> None:
        candidate, checks = bundle.assessment.candidate, bundle.assessment.checks
        blocking = worst_first(check for check in checks if check.blocking)
        ids = dict.fromkeys(check.requirement for check in (*blocking, *checks))
        deciding = [worst_first(deciding_checks(bundle.assessment, name)) for name in ids]
        most = max((_MOST_ROWS if candidate else _MOST_ROWS // 2) // max(len(ids), 1), _FEWEST_ROWS)
        shown = [check for own in deciding for check in own[:most]]
        self.candidate = joined(*candidate.pair) if candidate else ""
        self.tally = tally(blocking) or "none"
        self.rows = [CheckRow(bundle, check) for check in shown]
        self.of_images = listed(
            dict.fromkeys(c.metric for c in shown if counts_images(c)), most=None
        )
        """The metrics that count whole scenes."""
        self.more_rows = sum(map(len, deciding)) - len(shown)
        with_rows = {check.requirement for check in shown}
        absent = (one.id for one in bundle.case.requirements if one.id not in with_rows)
        self.unchecked = {anchor(bundle, name): name for name in absent}
        """The requirements of which no check decides anything, by their anchors."""
        self.repeats = any("repeats" in row.note for row in self.rows)
        sliced = [check for check in shown if len(check.slices) > 1]
        self.slices = [SliceTable(bundle, c) for c in sliced[:_MOST_SLICED_CHECKS]]
        self.conversions = conversions(bundle)
        self.separation = separation_figure(bundle)
        self.breakdown, self.scenes = breakdown(bundle), scene_gallery(bundle)
        self.gallery = gallery(bundle, "accepted_outlier", "rejected_inlier")
        self.gallery_switched_off = not bundle.case.report.gallery


class DifferingSample:
    """A sample on which two models act differently."""

    def __init__(self, bundle: Bundle, found: Comparison, one: Disagreement) -> None:
        dataset, model = found.dataset, found.ours[0]
        # The pictures of scenes go by the row of an image, and this is that of a sample.
        scenes = bundle.evidence.models[model].sets[dataset].scenes
        content = (
            None if one.index is None or scenes else bundle.thumbnails.get((dataset, one.index))
        )
        self.picture = image_address(content) if content else None
        self.sample = sample_text(one.sample)
        self.before, self.after = (
            "rejected" if acted is None else class_text(bundle, model, acted)
            for acted in (one.theirs, one.ours)
        )


class ComparedSet:
    """How two models differ on one data set."""

    def __init__(self, bundle: Bundle, found: Comparison) -> None:
        differing, inliers = found.disagreements, found.dataset == INLIERS
        self.name, self.samples = "inliers" if inliers else found.dataset, f"{found.samples:,}"
        self.metric = words_of(bundle).quality if inliers else "AUROC"
        values = measured(bundle)
        keys = (
            (*pair[:2], None, None, quality_of(bundle))
            if inliers
            else (*pair, found.dataset, "auroc")
            for pair in (found.theirs, found.ours)
        )
        self.figures = " → ".join(percent(values.get(key)) for key in keys)
        self.accepted = " → ".join(f"{count:,}" for count in reversed(found.accepted))
        accepted = sum(one.theirs is None for one in differing)
        rejected = sum(one.ours is None for one in differing)
        counts = accepted, rejected, len(differing) - accepted - rejected
        self.counts = [f"{count:,}" for count in counts]
        """The samples that are newly accepted, newly rejected, and accepted with another class."""
        self.total, self.share = f"{len(differing):,}", percent(len(differing) / found.samples)
        self.examples = [DifferingSample(bundle, found, x) for x in differing[:PICTURED]]


class Conversion:
    """What changed from one model to another that is checked against it."""

    def __init__(self, bundle: Bundle, sets: list[Comparison]) -> None:
        self.before, self.after = joined(*sets[0].theirs), joined(*sets[0].ours)
        self.rows = [ComparedSet(bundle, found) for found in sets if found.samples]
        self.samples = f"{sum(found.samples for found in sets):,}"
        self.differing = f"{sum(len(found.disagreements) for found in sets):,}"
        self.other_class = f"{sum(found.other_class for found in sets):,}"


def conversions(bundle: Bundle) -> list[Conversion]:
    pairs = grouped(bundle.assessment.comparisons, lambda found: (found.ours, found.theirs))
    return [Conversion(bundle, sets) for sets in pairs.values()]


_MOST_CLASSES, _MOST_IOUS, _IOUS_IN_A_ROW = 8, 24, 4


class Breakdown:
    """A scene candidate's results by size and by class, and its pixels against its objects.

    A table that the task lacks, or that could not be measured, is empty.
    """

    def __init__(self, bundle: Bundle, candidate: Candidate) -> None:
        own = _Results(bundle, candidate)
        datasets = bundle.evidence.outline[candidate.model].datasets
        columns: tuple[str, ...] = ("Objects", "Missed", "Miss rate")
        if own.has_boxes:
            columns = ("Objects", "Missed", "Of these, unseen", "Miss rate")
        self.misses = _grid("Size or class", columns, [own.objects(name) for name in datasets])
        columns = ("Objects", "Unseen or rejected", "Of these, unseen", "Recall")
        self.recall = _grid("Size or class", columns, [own.objects(INLIERS)])
        columns = ("Pixel AUROC", "Pixel FPR95", "Object AUROC", "False alarms to catch half")
        rows = tuple(row for name in datasets for row in own.pixels(name))
        self.pixels = _grid("Outlier set", columns, [GridGroup("", rows)])
        ious = sorted(own.ious(), key=lambda pair: pair[1])
        shown = [(name, percent(value)) for name, value in ious[:_MOST_IOUS]]
        self.ious, self.more_ious = chunks(shown, _IOUS_IN_A_ROW), len(ious) - len(shown)


def breakdown(bundle: Bundle) -> Breakdown | None:
    candidate = bundle.assessment.candidate
    if candidate is None or not any(samples.scenes for samples in bundle.evidence.sets):
        return None
    return Breakdown(bundle, candidate)


def _grid(label: str, columns: tuple[str, ...], groups: list[GridGroup]) -> Grid | None:
    filled = tuple(group for group in groups if group.rows)
    return Grid((label,), columns, (), filled) if filled else None


class _Results:
    """Measures the candidate on parts of a set, as a sliced check would."""

    def __init__(self, bundle: Bundle, candidate: Candidate) -> None:
        self._bundle, self._evidence, self._candidate = bundle, bundle.evidence, candidate
        self.has_boxes = known_metric("unseen_rate").serves(bundle.case.task)

    def objects(self, dataset: str) -> GridGroup:
        with suppress(MeasurementError):
            return GridGroup(dataset, tuple(self._objects(dataset)))
        return GridGroup(dataset, ())

    def pixels(self, dataset: str) -> Iterator[GridRow]:
        values, at = measured(self._bundle), (*self._candidate.pair, dataset)
        if (*at, "pixel_auroc") in values:
            with suppress(MeasurementError):
                figures = [values.get((*at, x)) for x in ("pixel_auroc", "pixel_fpr95", "auroc")]
                figures.append(self._value("fpr50", dataset))
                yield GridRow((dataset,), tuple(map(percent, figures)))

    def ious(self) -> Iterator[tuple[str, float]]:
        """The intersection over union of each class that is labelled or predicted."""
        case, (model, checkpoint, _) = self._bundle.case, self._candidate.pair
        if (model, checkpoint, None, None, "miou") not in measured(self._bundle):
            return
        inliers = sample_set(self._evidence, model, INLIERS)
        whole = verifying(self._evidence, model, None, known_metric("miou"))
        outputs = self._evidence.models[model].checkpoints[checkpoint].classes or 0
        classes = TASKS[case.task].classes(case.data, inliers, outputs)
        for name, selection in selections.pooled_classes(inliers, whole, classes).items():
            with suppress(MeasurementError):
                yield _titled(name), self._value("miou", None, selection)

    def _objects(self, dataset: str) -> Iterator[GridRow]:
        candidate, known = self._candidate, dataset == INLIERS
        samples = sample_set(self._evidence, candidate.model, dataset)
        if samples.labels is None or candidate.threshold is None:
            return
        scores = all_scores(self._evidence, *candidate.pair, dataset)
        accepted, unseen = scores < candidate.threshold, scores <= UNSEEN
        wrong = unseen | ~accepted if known else accepted

        def row(title: str, rows: Rows) -> GridRow:
            counts = [len(rows), wrong[rows].sum()]
            if self.has_boxes:
                counts.append(unseen[rows].sum())
            if known:
                value = self._value("recall", None, Selection(rows, None))
            else:
                value = self._value("miss_rate", dataset, Selection(None, rows))
            return GridRow((title,), (*(f"{count:,}" for count in counts), percent(value)))

        every = np.flatnonzero(samples.verify)
        for size in ("small", "medium", "large"):
            if len(rows := every[samples.annotations[SIZE][every] == size]):
                yield row(f"{size} objects", rows)
        names = selections.label_names(samples, samples.labels[every])
        classes = {name: every[names == name] for name in np.unique(names).tolist()}
        ranked = sorted(classes, key=lambda name: -wrong[classes[name]].sum())
        named = _MOST_CLASSES if len(ranked) > _MOST_CLASSES + 1 else len(ranked)
        yield from (row(_titled(name), classes[name]) for name in ranked[:named])
        if rest := ranked[named:]:
            title = counted(len(rest), "other class", "other classes")
            yield row(title, every[among(names, rest)])

    def _value(self, name: str, dataset: str | None, rows: Selection | None = None) -> float:
        metric, candidate = known_metric(name), self._candidate
        supervisor = candidate.supervisor if metric.needs_supervisor else None
        at = *candidate.pair[:2], supervisor, dataset, candidate.threshold
        observed = observe(self._bundle.case, self._evidence, *at, selection=rows, metric=metric)
        return estimate(metric, observed)


def _titled(name: str) -> str:
    return f"class {name}" if name.isdecimal() else name


def severity_figure(bundle: Bundle) -> Figure | None:
    """Each requirement's metric against the severity of a corruption. None without corruptions."""
    candidate = bundle.assessment.candidate
    own = [x for x in bundle.assessment.checks if candidate and is_on(x, candidate) and x.metric]
    curves = list(severity_curves(bundle.case, own))
    if not curves:
        return None
    reaches = [
        (
            one.requirement,
            one.condition,
            one.reach([x.verdict == "pass" for x in one.checks.values()]),
        )
        for one in curves
    ]
    pens = [("value", _VALUE), ("its bounds", _BOUND), ("the limit", LIMIT)]
    rows = in_rows(list(map(_panel, curves)), _COLUMNS)
    return Figure(Paragraph("severity_caption", reaches=reaches), rows, legend(pens))


def _panel(curve: SeverityCurve[CheckResult]) -> Panel:
    def course(figure: str, pen: Pen) -> Curve:
        values = ((severity, getattr(check, figure)) for severity, check in curve.checks.items())
        return Curve([(at, 100 * value) for at, value in values if value is not None], pen)

    first = next(iter(curve.checks.values()))
    x = Axis("severity", min(curve.checks) - 0.5, max(curve.checks) + 0.5, whole=True)
    limit = 100 * (first.limit or 0)
    series = [Curve([(x.low, limit), (x.high, limit)], LIMIT)]
    series += [course("lower", _BOUND), course("upper", _BOUND), course("value", _VALUE)]
    unit = "%" if first.kind == "value" else "pp"
    y = fitted(f"{first.quantity}, {unit}", (value for one in series for _, value in one.points))
    return Panel(f"{curve.requirement} in {curve.condition}", x, y, series, _COLUMNS)
