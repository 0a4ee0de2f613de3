"""Does one job of a segmenter or a detector: a pass over each image, for all supervisors."""

from dataclasses import replace

import numpy as np
import torch

from safety_case.errors import MeasurementError
from safety_case.guard.scorer import FittedSupervisor
from safety_case.models.code import model_digest
from safety_case.models.devices import describe
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.checkpoint.passes import PassCounter
from safety_case.scoring.checkpoint_choice import tuning_quality
from safety_case.scoring.faults import attempt
from safety_case.scoring.records import CheckpointScores, PairScores
from safety_case.scoring.scenes.fitting import SceneFitter
from safety_case.scoring.scenes.network import SceneNetwork
from safety_case.scoring.scenes.reading import SetResults, read_set
from safety_case.scoring.schedule.jobs import Choice, Job, Outcome
from safety_case.supervisors.state import dump_state
from safety_case.tasks.protocol import Results
from safety_case.tasks.scenes import UNSEEN


@torch.no_grad()
def score_scenes(
    job: Job, blank: CheckpointScores, device: torch.device, counter: PassCounter
) -> Outcome:
    network = SceneNetwork(job, device, counter)
    backend = network.backend
    if job.survey:
        return Outcome(replace(blank, tuning_accuracy=_quality(network)))
    at = replace(
        blank,
        weights_digest=str(model_digest(backend.weights_digest, job.dependencies)),
        classes=backend.classes or None,
        runtime=backend.runtime,
        external=dict(backend.external),
    )
    choices: dict[str, Choice | str] = {}
    fitters, supervisors = {}, {}
    for name in job.supervisors:
        spec, choice = job.case.supervisors[name], None
        with attempt(f"Supervisor `{name}`") as tried:
            fitters[name] = fitter = SceneFitter(network, name)
            known = job.settled.get(name) if spec.searches else Choice(spec.settings[0])
            if isinstance(known, str):
                raise MeasurementError(known)
            choice = known or fitter.search()
            supervisors[name] = FittedSupervisor(name, fitter.fitted(choice.parameters))
        choices[name] = choice or str(tried.error)
        choice = choice or Choice({} if spec.searches else spec.settings[0])
        errors = {key: error for key, error in job.unread.items() if key != TRAIN}
        if tried.error:
            errors |= {key: tried.error for key in job.feeds if key != TRAIN}
        at.pairs[name] = PairScores(choice.parameters, {}, errors, choice.search, spec.searches)
    for dataset in (name for name in job.feeds if name != TRAIN):
        with attempt(f"Scoring `{dataset}`") as tried:
            _read(network, dataset, supervisors).add_to(at, dataset)
        if tried.error:
            for pair in at.pairs.values():
                pair.errors[dataset] = tried.error
            at = replace(at, error=tried.error) if dataset == INLIERS else at
    if at.error:
        with attempt(f"Scoring `{INLIERS}`"):
            at = replace(at, tuning_accuracy=_quality(network))
    for name, fitter in fitters.items():
        for dataset, others in fitter.held_out.items():
            if (scores := at.pairs[name].scores.get(dataset)) is not None:
                np.copyto(scores, others, where=~np.isnan(others) & (scores > UNSEEN))
    if backend.current_digest() != backend.weights_digest:
        raise MeasurementError(
            "The network changes its own weights or buffers as it runs, so its scores depend on "
            "the images before. Switch off whatever learns, such as a quantisation observer."
        )
    candidate = supervisors.get(job.candidate or "")
    state = dump_state({candidate.name: candidate.supervisor}) if candidate else None
    return Outcome(at, choices, state, frozenset({describe(backend.computes_on)}))


def _read(
    network: SceneNetwork,
    dataset: str,
    supervisors: dict[str, FittedSupervisor],
    *,
    tuning: bool = False,
) -> SetResults:
    job, rows = network.job, network.rows(dataset, tuning=tuning)
    truth, scenes = (
        job.scenes[dataset].truth,
        network.scenes(dataset, rows, [*supervisors.values()]),
    )
    assert truth is not None
    return read_set(truth, scenes, supervisors, f"Model `{job.model}` on `{dataset}`")


def _quality(network: SceneNetwork) -> float | None:
    tallies = _read(network, INLIERS, {}, tuning=True).tallies
    return tuning_quality(network.job.scenes[INLIERS].samples, Results(tallies=tallies))
