"""Turns a stream of scenes into a set's predictions, scores and tallies."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import Tallies
from safety_case.errors import MeasurementError
from safety_case.scoring.faults import attempt
from safety_case.scoring.records import CheckpointScores, PairScores
from safety_case.tasks.scenes import NEVER, NO_CLASS, Collected, Truth


class Scene(Protocol):
    """What a model made of one image."""

    @property
    def found(self) -> Any: ...

    def scored(self, supervisor: Any) -> Any: ...


@dataclass(eq=False)
class SetResults:
    predictions: NDArray[np.int64]
    tallies: Tallies
    scores: dict[str, Collected]
    errors: dict[str, str] = field(default_factory=dict)
    """By supervisor."""

    def add_to(self, at: CheckpointScores, dataset: str) -> None:
        at.predictions[dataset], at.tallies[dataset] = self.predictions, self.tallies
        for name, collected in self.scores.items():
            pair = at.pairs.setdefault(name, PairScores())
            if name in self.errors:
                pair.errors[dataset] = self.errors[name]
            else:
                pair.scores[dataset], pair.tallies[dataset] = collected.values, collected.tallies


def read_set(
    truth: Truth,
    scenes: Iterable[tuple[int, Callable[[], Scene]]],
    supervisors: Mapping[str, Any],
    source: str,
) -> SetResults:
    """A supervisor that fails leaves the others running. `source` names what gives the scenes."""
    samples, errors = truth.samples, dict[str, str]()
    outputs = Collected(samples, NO_CLASS)
    scores = {name: Collected(samples, np.nan) for name in supervisors}
    for image, made in scenes:
        where = f"On `{samples.images.names[image]}` of `{samples.name}`"
        try:
            scene = made()
            view = truth.view(image, scene.found)
        except MeasurementError as error:
            raise MeasurementError(f"{where}: {error}") from error
        outputs.add(image, *view.outputs())
        for name in (name for name in supervisors if name not in errors):
            with attempt(f"{where}, supervisor `{name}`") as tried:
                scored = scene.scored(supervisors[name])
                if not is_usable(scored):
                    raise MeasurementError(f"{where}, a score of `{name}` is not finite.")
                scores[name].add(image, view.scores(scored), view.tallies(scored))
            errors |= {name: tried.error} if tried.error else {}
        # Or two images' logits would be held at once.
        del scene, view
    truth.check_outputs(outputs.tallies, source)
    return SetResults(outputs.values, outputs.tallies, scores, errors)


def is_usable(scored: Any) -> bool:
    """Scores must lie well between those that stand for no box and no alarm."""
    values = getattr(scored, "scores", scored)
    return bool(values.min(initial=0) > -NEVER / 10 and values.max(initial=0) < NEVER / 10)
