"""Tells from its name what a log's column measures, and on which data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

EPOCHS = ("epoch", "epochs", "trainepoch")
STEPS = ("step", "steps", "globalstep", "trainglobalstep", "iteration", "iter", "batch", "batchidx")
LEARNING_RATE = "learning_rate"
CURVES = ("train_loss", "train_accuracy", "validation_loss", "validation_accuracy", LEARNING_RATE)
HEADINGS = (*EPOCHS, *STEPS, *CURVES, "loss", "accuracy", "acc", "val_loss", "val_acc", "lr")
"""Enough to tell a table's header from the notes above it."""

_TRAINING = ("train", "training")
_HELD_OUT = ("validation", "val", "valid", "eval", "holdout", "test")
_QUANTITIES = {
    "loss": ("loss",),
    "accuracy": ("accuracy", "acc", "top1", "accuracy1", "acc1", "prec1"),
    "error": ("errorrate", "top1error", "top1err"),
}
_FILLERS = (
    *("epoch", "step", "batch", "metrics", "avg", "mean", "percent"),
    *("sparse", "categorical", "binary", "multiclass"),
)
_KNOWN = (*_TRAINING, *_HELD_OUT, *_FILLERS, *(x for xs in _QUANTITIES.values() for x in xs))
_WORD = re.compile("|".join(sorted(_KNOWN, key=len, reverse=True)))
_RATE = re.compile(r"(train|epoch)*(learningrate|lr)(sgd|n?adamw?|rmsprop)?(pg[01]|0)?")


@dataclass(frozen=True)
class Column:
    name: str
    part: str | None
    """`train` or `validation`. None where the name does not say."""
    quantity: str
    """`loss`, `accuracy`, `error` or `learning_rate`."""
    preference: tuple[int, ...] = ()
    """Of several columns for one curve, the least is taken."""


def key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named(names: Iterable[str], keys: Iterable[str]) -> str | None:
    """The name that has the earliest of the keys."""
    by_key = {key_of(name): name for name in names}
    return next((by_key[key] for key in keys if key in by_key), None)


def meaning_of(name: str) -> Column | None:
    """None if any word of it is unknown: `top5` and `box_loss` are other things."""
    if _RATE.fullmatch(key := key_of(name)):
        return Column(name, "train", LEARNING_RATE)
    words = _WORD.findall(key)
    quantities = [quantity for quantity, own in _QUANTITIES.items() if set(own) & set(words)]
    training = any(word in words for word in _TRAINING)
    held_out = [rank for rank, word in enumerate(_HELD_OUT) if word in words]
    if "".join(words) != key or len(quantities) != 1 or (training and held_out):
        return None
    part = "train" if training else "validation" if held_out else None
    by_batch = "step" in words or "batch" in words
    preference = (part is None, *(held_out[:1] or [0]), by_batch, "epoch" not in words)
    return Column(name, part, quantities[0], (*preference, quantities == ["error"]))
