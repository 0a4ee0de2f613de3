"""A model's training log. No verdict rests on it, so nothing about it stops a run."""

from safety_case.case.records import Case
from safety_case.data.records import TrainingLog
from safety_case.scoring.faults import attempt
from safety_case.scoring.records import ModelOutline


def log_of(case: Case, model: str, outline: ModelOutline) -> TrainingLog | None:
    """One that cannot be read has no curves, and its `problems` say why."""
    if (typed := case.models[model].log) is None:
        return None
    from safety_case.data.tables.training_log import read_training_log

    with attempt(f"Reading `{typed}`") as tried:
        epochs = {checkpoint.name: checkpoint.epoch for checkpoint in outline.checkpoints}
        return read_training_log(case.path(typed), epochs)
    return TrainingLog((), {}, problems=(str(tried.error),))
