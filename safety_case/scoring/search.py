"""Chooses a supervisor's setting on the tuning part alone, and cross-fits that choice."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.case import SupervisorSpec
from safety_case.data import Mask, Names, draw_lots
from safety_case.errors import MeasurementError
from safety_case.metrics.estimates import exact_auroc
from safety_case.metrics.observations import F64, Side
from safety_case.names import INLIERS
from safety_case.scoring.blocks import Feed
from safety_case.scoring.faults import out_of_memory, succeeded
from safety_case.scoring.fit import Fitter, Refused
from safety_case.scoring.plan import Choice
from safety_case.scoring.records import Search, Trial
from safety_case.supervisors import METHODS, Batch, Supervisor
from safety_case.tasks import UNSEEN, VALUES, FittedSupervisor, Rows, samples_on, task_of

Swept = tuple[F64, Names | None]
"""The tuning scores of a set, with a row for each setting, and its groups if each of those
weighs the same. Inliers come first.
"""

_FOLDS = 5
_SCORES_AT_ONCE = 1 << 23


class _Sweep(FittedSupervisor):
    """Several settings at once, with a column for each. That of a refused setting is NaN."""

    def __init__(
        self, spec: SupervisorSpec, fitted: Sequence[Supervisor], refusals: list[str]
    ) -> None:
        super().__init__(spec.name, fitted[0])
        self.needs = frozenset().union(*(supervisor.needs for supervisor in fitted))
        self.columns, self._fitted = (len(fitted),), fitted
        self._refusals, self._fast = refusals, spec.search == "fast"

    def move(self, device: torch.device) -> None:
        for supervisor in self._fitted:
            FittedSupervisor(self.name, supervisor).move(device)

    def _compute(self, batch: Batch) -> Tensor:
        return self._sweep(self._fitted, batch).T

    def _sweep(self, fitted: Sequence[Supervisor], batch: Batch) -> Tensor:
        rows = len(batch.logits)
        try:
            scores = type(self.supervisor).sweep(fitted, batch, fast=self._fast)
            return self._checked(scores, len(fitted), rows)
        except MeasurementError as error:
            if out_of_memory(error):
                raise
            self._refusals.append(str(error))
            if len(fitted) == 1:
                return batch.logits.new_full((1, rows), torch.nan, dtype=torch.float64)
        return torch.cat([self._sweep([supervisor], batch) for supervisor in fitted])


class Searcher:
    """One search at one checkpoint. Run its `request`, then `choose`."""

    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self._spec, self._refusals = fitter, fitter.spec, list[str]()
        spec, self._feeds = fitter.spec, self._tuning_feeds()
        self._fitted: dict[int, Supervisor] = {}
        """By the setting's place in the grid. One that is refused is missing."""
        for at, setting in enumerate(settings := spec.settings):
            try:
                self._fitted[at] = fitter.fitted(setting)
            except Refused as error:
                self._refusals.append(str(error))
        if not self._fitted:
            raise self._nothing_works()
        fitted = list(self._fitted.values())
        step = max(_SCORES_AT_ONCE // max(feed.truth.most_rows for feed in self._feeds), 1)
        starts = range(0, len(fitted), step)
        lots = [_Sweep(spec, fitted[at : at + step], self._refusals) for at in starts]
        blocks = tuple(block for feed in self._feeds for block in feed.tuning)
        self.request = fitter.request(lots, blocks, [settings[at] for at in self._fitted])

    def choose(self) -> Choice:
        """The setting with the best mean AUROC; of equals, the first in the order of the grid."""
        sides, exact = [side for _, side in self._sides], not self._may_estimate()
        trials = (
            Trial(x, mean_auroc(sides, at), exact) for at, x in enumerate(self._spec.settings)
        )
        names = tuple(feed.samples.name for feed in self._feeds[1:])
        checkpoint = self.fitter.outputs.job.checkpoint.file.name
        search = Search(checkpoint, self._spec.search, names, tuple(trials))
        if search.best is None:
            raise self._nothing_works()
        return Choice(search.best, search)

    def cross_fitted(self) -> dict[str, NDArray[np.float64]]:
        """For each set and sample: its score at a setting chosen without it, or else NaN."""
        sets, found = [feed.samples for feed in self._feeds], {}
        units = [one.units[rows] for one, (rows, _) in zip(sets, self._sides, strict=True)]
        others = cross_fitted([side for _, side in self._sides], units)
        for samples, (rows, _), scores in zip(sets, self._sides, others, strict=True):
            found[samples.name] = np.full(len(samples), np.nan)
            found[samples.name][rows] = scores
        return found

    def _tuning_feeds(self) -> list[Feed]:
        """The inliers, and the outlier sets that have samples to tune on."""
        plan, name = self.fitter.outputs.job.plan, self._spec.name
        for dataset, source in plan.case.data.ood.items():
            # To go on without it would let one damaged file change the parameters.
            if source.role != "verify" and dataset in plan.unread:
                cause = plan.unread[dataset]
                raise MeasurementError(f"The search for `{name}` needs `{dataset}`: {cause}")
        inliers, tuning = (
            plan.feeds[INLIERS],
            (x for x in plan.feeds.values() if x.samples.tune.any()),
        )
        outliers = [feed for feed in tuning if feed.samples.kind == "outlier"]
        if not inliers.samples.tune.any() or not outliers:
            lacking = (
                "no outlier set has a" if inliers.samples.tune.any() else f"`{INLIERS}` has no"
            )
            raise MeasurementError(
                f"`{name}` searches its parameters, but {lacking} tuning part. Raise"
                " `data.split.tune`, add a set with `role: tune`, or give each parameter one value."
            )
        return [inliers, *outliers]

    @cached_property
    def _sides(self) -> list[tuple[Rows, Swept]]:
        """For each feed, the rows of the samples that count, and their scores."""
        sides, fault = [], f"The search for `{self._spec.name}` failed: "
        for feed in self._feeds:
            samples = feed.samples
            pieces = [succeeded(self.request.results[x], fault)[VALUES] for x in feed.tuning]
            rows = np.concatenate([samples_on(samples, block.rows) for block in feed.tuning])
            scores = np.full((len(self._spec.settings), len(rows)), np.nan)
            scores[list(self._fitted)] = np.concatenate(pieces).T
            if samples.kind == "inlier" and task_of(samples).has_unseen:
                # A known object without a box is no unit.
                seen = ~(scores <= UNSEEN).any(axis=0)
                rows, scores = rows[seen], scores[:, seen]
            groups = samples.weighing_groups
            sides.append((rows, (scores, None if groups is None else groups[rows])))
        return sides

    def _may_estimate(self) -> bool:
        if self._spec.search == "exhaustive":
            return False
        if self._spec.method in METHODS:
            # Ours take shortcuts only to save network passes.
            return self.request.runs_network
        bases = (cls for cls in self.fitter.cls.__mro__ if cls is not Supervisor)
        return any("sweep" in vars(cls) for cls in bases)

    def _nothing_works(self) -> MeasurementError:
        reason = next(iter(self._refusals), "each gives NaN or infinity on the tuning part.")
        return MeasurementError(f"No setting of `{self._spec.name}` can be used: {reason}")


def mean_auroc(sides: Sequence[Swept], setting: int) -> float | None:
    if not all(np.isfinite(scores[setting]).all() for scores, _ in sides):
        return None
    inliers, *outliers = (Side.of(x[setting], None, groups, weight="group") for x, groups in sides)
    # Rounded, so that the order of a sum does not break a tie.
    return round(float(np.mean([float(exact_auroc(inliers, one)) for one in outliers])), 12)


def cross_fitted(sides: Sequence[Swept], units: Sequence[Names]) -> list[F64]:
    """Each sample's score at the setting that the other folds choose, which it cannot flatter.

    It is on the scale of the setting that all samples choose, and NaN where that is the same one.
    """
    finite = np.all([np.isfinite(scores).all(axis=1) for scores, _ in sides], axis=0)
    usable = np.flatnonzero(finite).tolist()

    def best(kept: Sequence[Mask]) -> int:
        some = [
            (scores[:, rows], None if groups is None else groups[rows])
            for (scores, groups), rows in zip(sides, kept, strict=True)
            if rows.any()
        ]
        return int(max(usable, key=lambda setting: mean_auroc(some, setting) or 0.0))

    folds = [draw_lots(names, "folds") % _FOLDS for names in units]
    overall, inliers = best([fold < _FOLDS for fold in folds]), sides[0][0]
    found = [np.full(len(names), np.nan) for names in units]
    for number in range(_FOLDS):
        kept = [fold != number for fold in folds]
        comparable = kept[0].any() and any(rows.any() for rows in kept[1:])
        if comparable and (setting := best(kept)) != overall:
            for (scores, _), rows, values in zip(sides, kept, found, strict=True):
                values[~rows] = _rescaled(
                    scores[setting, ~rows], inliers[setting], inliers[overall]
                )
    return found


def _rescaled(scores: F64, source: F64, target: F64) -> NDArray[np.float64]:
    """Each keeps its place among the inliers, and those beyond them keep their order."""
    source, target = np.sort(source), np.sort(target)
    beyond = scores - np.clip(scores, source[0], source[-1])
    slope = (float(target.std()) or 1.0) / (float(source.std()) or 1.0)
    rescaled: F64 = np.interp(scores, source, target) + slope * beyond
    return rescaled
