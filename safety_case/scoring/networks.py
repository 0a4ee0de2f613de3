"""Scores the models that need torch: networks, and tables of logits."""

from collections.abc import Sequence
from dataclasses import replace

from safety_case.case.records import Case
from safety_case.data.leakage.overlap import find_overlaps
from safety_case.data.sets import open_sets
from safety_case.names import INLIERS
from safety_case.progress import Progress, silent
from safety_case.scoring.cache.entries import make_cache
from safety_case.scoring.faults import attempt
from safety_case.scoring.options import ScoringOptions
from safety_case.scoring.records import (
    CheckpointScores,
    Evidence,
    ModelOutline,
    ModelScores,
    Outline,
)
from safety_case.scoring.schedule.dispatch import run_studies, runner_for
from safety_case.scoring.schedule.order import Study
from safety_case.scoring.schedule.planning import network_jobs, table_jobs
from safety_case.scoring.tables import LogitTable


def score_networks(
    case: Case, outline: Outline, names: Sequence[str], options: ScoringOptions, progress: Progress
) -> Evidence:
    cache = options.cache.resolve()
    # Workers have a working folder of their own.
    case = replace(case, file=case.file.absolute(), root=case.root.absolute())
    models: dict[str, ModelScores] = {}
    studies: dict[str, Study] = {}
    # Opened first, so that a missing device or scheduler is told before any data is decoded.
    with runner_for(options.device, options.scheduler, cache) as runner:
        make_cache(cache)
        opened = open_sets(case, cache=cache, progress=progress)
        sets = {name: images.samples for name, images in opened.sets.items()}
        for name in names:
            models[name] = ModelScores(str(case.models[name].factory), False, sets, {})
            with attempt(f"Model `{name}`") as tried:
                jobs = network_jobs(case, name, outline[name], opened, progress)
                jobs = [replace(j, tf32=options.tf32, batch_size=options.batch_size) for j in jobs]
                pixels = jobs[0].feeds[INLIERS].pixels
                assert pixels is not None
                models[name] = replace(
                    models[name],
                    preprocessing=pixels.description,
                    source_digest=jobs[0].code,
                    input_shape=pixels.array().shape[1:],
                )
                studies[name] = Study(jobs, outline[name])
            models[name] = replace(models[name], error=tried.error)
        passes = run_studies(studies, runner, progress)

    for name, study in studies.items():
        models[name] = replace(models[name], checkpoints=_in_order(study, outline[name]))
    outcomes = [outcome for study in studies.values() for outcome in study.outcomes.values()]
    devices = sorted({device for outcome in outcomes for device in outcome.devices})
    precision = "float32, TF32 allowed" if options.tf32 else "float32"
    return Evidence(
        outline,
        models,
        find_overlaps(opened.sets),
        device=", ".join(devices) or None,
        precision=precision if devices else None,
        fitted_state=next((s.fitted_state for s in studies.values() if s.fitted_state), None),
        network_passes=passes,
        unreadable=opened.errors,
    )


def score_logits(
    case: Case, outline: ModelOutline, name: str, table: LogitTable, options: ScoringOptions
) -> tuple[ModelScores, bytes | None]:
    """The scores and, where the model is the one to be released, the fitted state."""
    study = Study(table_jobs(case, name, outline, table), outline)
    with runner_for("cpu", None, options.cache) as runner:
        run_studies({name: study}, runner, silent)
    source, checkpoints = str(case.models[name].scores), _in_order(study, outline)
    scores = ModelScores(source, True, table.sets, checkpoints, source_digest=table.digest)
    return scores, study.fitted_state


def _in_order(study: Study, outline: ModelOutline) -> dict[str, CheckpointScores]:
    return {each.name: study.outcomes[each.name].scores for each in outline.checkpoints}
