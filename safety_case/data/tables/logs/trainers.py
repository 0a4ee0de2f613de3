"""Recognises a trainer by its log's columns, and says what its marks mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from safety_case.data.tables.logs.columns import key_of


@dataclass(frozen=True)
class Trainer:
    name: str | None = None
    plain_accuracy: str | None = None
    """The data that an accuracy was measured on, where its name does not say."""
    percent: bool = False
    """Whether accuracies are percentages, however small."""
    files_from: int | None = None
    """The first epoch's number in a checkpoint's name, where the log counts in the other way."""
    file_number: Literal["epoch", "step"] | None = None
    """What a number stands for in a checkpoint's name that does not say."""


HUGGING_FACE = Trainer("Hugging Face", file_number="step")
LIGHTNING = Trainer("Lightning")
ULTRALYTICS = Trainer("ultralytics", plain_accuracy="validation", files_from=0)
_KERAS = Trainer("Keras", plain_accuracy="train", files_from=1)
_FASTAI = Trainer("fastai", plain_accuracy="validation", file_number="epoch")
_TIMM = Trainer("timm", percent=True, file_number="epoch")


def trainer_of(names: Sequence[str], file: str) -> Trainer:
    keys = [key_of(name) for name in names]
    bare = {name.removeprefix("train/").replace("/", "_") for name in names}
    training = {"epoch", "step", "loss", "grad_norm", "learning_rate"} <= bare
    if file == "trainer_state.json" or training or bare & {"total_flos", "eval_runtime"}:
        return HUGGING_FACE
    if "metricsaccuracytop1" in keys:
        return ULTRALYTICS
    if {"evalloss", "evaltop1", "evaltop5"} <= set(keys):
        return _TIMM
    # Its TensorBoard callback also writes each group's learning rate.
    if {"train_loss", "valid_loss"} <= set(names) and (
        list(names[:3]) == ["epoch", "train_loss", "valid_loss"] or {"time", "lr_0"} & set(names)
    ):
        return _FASTAI
    if "train/epoch_loss" in names or _is_keras_table(names):
        return _KERAS
    return LIGHTNING if {"epoch", "step"} <= set(names) else Trainer()


def _is_keras_table(names: Sequence[str]) -> bool:
    """Its logger sorts the columns, and has one for validation beside each of the others."""
    own = [name for name in names if name not in ("epoch", "lr", "learning_rate")]
    mirrored = all(name.startswith("val_") or f"val_{name}" in own for name in own)
    return "loss" in own and mirrored and ("epoch" not in names or own == sorted(own))
