"""Chooses a supervisor's parameters, on the tuning part alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.case.sections.supervisors import Parameters, SupervisorSpec
from safety_case.errors import MeasurementError
from safety_case.metrics import Observations, estimate, find_metric
from safety_case.names import INLIERS
from safety_case.scoring.cache.entries import Entry, key_of
from safety_case.scoring.checkpoint.blocks import Feed
from safety_case.scoring.checkpoint.fitting import Fitter, Refused
from safety_case.scoring.faults import out_of_memory
from safety_case.scoring.records import Search, Trial
from safety_case.scoring.tasks import Task, checked
from safety_case.supervisors.protocol import Batch, Supervisor
from safety_case.supervisors.registry import BUILT_IN


@dataclass(frozen=True)
class Choice:
    parameters: Parameters
    search: Search | None = None


class Searcher:
    """One search at one checkpoint. Run `task` over its blocks, then `choose`."""

    def __init__(
        self, spec: SupervisorSpec, fitter: Fitter, checkpoint: str, unread: Mapping[str, str]
    ) -> None:
        """`unread` holds the errors of the outlier sets that should tune and cannot be read."""
        self._spec = spec
        self._fitter = fitter
        self._checkpoint = checkpoint
        self._settings = spec.settings
        self._refusal: str | None = None
        for name, error in unread.items():
            # To go on without it would let one damaged file change the parameters.
            raise MeasurementError(f"The search for `{spec.name}` needs `{name}`: {error}")
        feeds = fitter.outputs.feeds
        self._inliers = feeds[INLIERS]
        self._outliers = [
            feed for feed in feeds.values() if feed.samples.kind == "outlier" and feed.tuning
        ]
        if not self._inliers.tuning or not self._outliers:
            lacking = "no outlier set has a" if self._inliers.tuning else f"`{INLIERS}` has no"
            raise MeasurementError(
                f"`{spec.name}` searches its parameters, but {lacking} tuning part. Raise"
                " `data.split.tune`, add a set with `role: tune`, or give each parameter one value."
            )
        self._needs = [fitter.needs(setting) for setting in self._settings]
        fits = [fitter.key(*each) for each in zip(self._settings, self._needs, strict=True)]
        tuning = [self._inliers, *self._outliers]
        self.task = Task(
            spec.name,
            key_of("sweep", self._settings, fits, spec.search),
            frozenset().union(*self._needs),
            tuple(block for feed in tuning for block in feed.tuning),
            fitter.members,
        )
        self._key = key_of(
            "search",
            self.task.key,
            [(feed.samples.digest, [block.key for block in feed.tuning]) for feed in tuning],
        )

    def recall(self) -> Choice | None:
        entry = self._fitter.outputs.shelf.get(self._key)
        return None if entry is None else self._choice(entry.facts["aurocs"])

    def prepare(self) -> None:
        """Fit the settings, and leave out those that are refused."""
        fitter = self._fitter
        device = fitter.outputs.feeder.device
        fitted: dict[int, Supervisor] = {}
        moved: dict[int, dict[str, Tensor]] = {}
        for index, (setting, needs) in enumerate(zip(self._settings, self._needs, strict=True)):
            try:
                state = fitter.state(setting, needs)
            except Refused as error:
                self._refusal = self._refusal or str(error)
                continue
            if id(state) not in moved:
                moved[id(state)] = {name: value.to(device) for name, value in state.items()}
            fitted[index] = fitter.restored(setting, moved[id(state)])
        if not fitted:
            raise self._nothing_works()

        def sweep(batch: Batch) -> Tensor:
            rows = self._sweep(list(fitted.values()), batch)
            if len(fitted) < len(self._settings):
                found = dict(zip(fitted, rows, strict=True))
                blank = torch.full_like(rows[0], torch.nan)
                rows = torch.stack([found.get(at, blank) for at in range(len(self._settings))])
            return rows.T

        self.task.compute = sweep

    def choose(self) -> Choice:
        auroc = find_metric("auroc")
        assert auroc is not None
        inliers, inlier_groups = self._tuning_scores(self._inliers)
        outlier_sets = [self._tuning_scores(feed) for feed in self._outliers]
        aurocs: list[float | None] = []
        for index in range(len(self._settings)):
            sides = [inliers, *(outliers for outliers, _ in outlier_sets)]
            if not all(np.isfinite(side[index]).all() for side in sides):
                aurocs.append(None)
                continue
            each = [
                Observations(
                    inliers=inliers[index],
                    outliers=outliers[index],
                    inlier_groups=inlier_groups,
                    outlier_groups=groups,
                )
                for outliers, groups in outlier_sets
            ]
            # Rounded, so that the order of a sum does not break a tie.
            aurocs.append(round(float(np.mean([estimate(auroc, one) for one in each])), 12))
        choice = self._choice(aurocs)
        self._fitter.outputs.shelf.put(self._key, Entry(facts={"aurocs": aurocs}))
        return choice

    def _sweep(self, fitted: Sequence[Supervisor], batch: Batch) -> Tensor:
        name, samples = self._spec.name, len(batch.logits)
        try:
            rows = self._fitter.cls.sweep(fitted, batch, fast=self._spec.search == "fast")
            return checked(name, rows, len(fitted), samples)
        except MeasurementError as error:
            if out_of_memory(error):
                raise
            self._refusal = self._refusal or str(error)
            if len(fitted) == 1:
                return batch.logits.new_full((1, samples), torch.nan, dtype=torch.float64)
        return torch.cat([self._sweep([supervisor], batch) for supervisor in fitted])

    def _tuning_scores(self, feed: Feed) -> tuple[NDArray[np.float64], NDArray[np.str_] | None]:
        pieces = []
        for block in feed.tuning:
            if isinstance(scores := self.task.results[block], str):
                raise MeasurementError(f"The search for `{self._spec.name}` failed: {scores}")
            pieces.append(scores)
        groups = feed.samples.groups
        rows = np.concatenate([block.rows for block in feed.tuning])
        return torch.cat(pieces).T.contiguous().numpy(), None if groups is None else groups[rows]

    def _choice(self, aurocs: Sequence[float | None]) -> Choice:
        """The best setting; of equals, the first in the order of the grid."""
        usable = [(-auroc, index) for index, auroc in enumerate(aurocs) if auroc is not None]
        if not usable:
            raise self._nothing_works()
        exact = not self._may_estimate()
        search = Search(
            self._checkpoint,
            self._spec.search,
            tuple(feed.samples.name for feed in self._outliers),
            tuple(
                Trial(setting, auroc, exact)
                for setting, auroc in zip(self._settings, aurocs, strict=True)
            ),
        )
        return Choice(self._settings[min(usable)[1]], search)

    def _may_estimate(self) -> bool:
        if self._spec.search == "exhaustive":
            return False
        if self._spec.method in BUILT_IN:
            # Ours take shortcuts only to save network passes.
            return self.task.rides
        bases = (cls for cls in self._fitter.cls.__mro__ if cls is not Supervisor)
        return any("sweep" in vars(cls) for cls in bases)

    def _nothing_works(self) -> MeasurementError:
        reason = self._refusal or "each is refused, or gives NaN or infinity on the tuning part."
        return MeasurementError(f"No setting of `{self._spec.name}` can be used: {reason}")
