"""Trains one model from where its journal left off."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np
import torch
from torch import nn

from safety_case.case.records import Case
from safety_case.case.sections.models import BUILT_IN_MODELS, Model, Training
from safety_case.errors import InputError, SafetyCaseError
from safety_case.models.backends.module.network import Network
from safety_case.models.checkpoints.discovery import matching_files
from safety_case.models.code import code_digest
from safety_case.models.factory import build_model
from safety_case.models.precision import exact_arithmetic
from safety_case.models.training.batches import Batches, TrainingData
from safety_case.models.training.destination import Destination
from safety_case.models.training.epochs import Learner, seed_for
from safety_case.models.training.journal import Journal, open_journal, publish, save_journal
from safety_case.progress import Progress


def train_model(
    case: Case,
    model: str,
    data: TrainingData,
    destination: Destination,
    device: torch.device,
    progress: Progress,
) -> list[Path]:
    """Train the epochs that are still to do, and return the checkpoints written."""
    spec = case.models[model]
    recipe = spec.training
    assert recipe is not None
    others = [path for pattern in spec.checkpoints for path in matching_files(case, pattern)]

    with _sole_writer(destination):
        journal = open_journal(destination, _identity(case, model, recipe, data), others)
        written = publish(journal, destination) if journal.weights else []
        if epochs := range(len(journal.rows) + 1, recipe.epochs + 1):
            with (
                torch.random.fork_rng([device] if device.type == "cuda" else []),
                exact_arithmetic(tf32=device.type == "cuda"),
                progress(f"Training {model}", len(epochs) * len(data.labels)) as advance,
            ):
                torch.manual_seed(seed_for(recipe, epoch=0))
                module = build_model(case, model)
                with _blaming_recipe(case, model):
                    batches = Batches(data, spec.input, recipe, device)
                    learner = _learner(spec, module, data, batches, journal)
                for epoch in epochs:
                    with _blaming_recipe(case, model):
                        row = learner.learn(epoch, batches, advance)
                        if data.held_out.any():
                            row |= learner.validate(batches.in_order(data.held_out), advance)
                    states = module.state_dict(), learner.optimizer.state_dict()
                    journal = Journal(journal.recipe, [*journal.rows, row], *states)
                    save_journal(journal, destination)
                    written += publish(journal, destination)
        if journal.weights:
            save_journal(Journal(journal.recipe, journal.rows), destination)
    return [path for path in destination.checkpoints if path in written]


def _identity(case: Case, model: str, recipe: Training, data: TrainingData) -> dict[str, str]:
    spec = case.models[model]
    network = {"factory": spec.factory, "args": dict(sorted(spec.args.items()))}
    settings = network | spec.input.model_dump() | recipe.model_dump()
    return {f"`{key}`": str(value) for key, value in settings.items()} | {
        "the digest of the network's source": code_digest(case, model)[:16],
        "the digest of the training data": data.digest[:16],
    }


def _learner(
    spec: Model, module: nn.Module, data: TrainingData, batches: Batches, journal: Journal
) -> Learner:
    assert spec.training is not None
    sample, _ = next(batches.in_order(np.arange(len(data.labels)) < 2))
    # What the gate would refuse is better refused before the training than after it.
    network = Network.of(module, spec, sample.device)
    network.inspect(sample.to(network.device))
    if (needed := int(data.labels.max()) + 1) > network.classes:
        raise InputError(
            f"`data.train` has {needed} classes, but the network has {network.classes} outputs. "
            + (f"Add `args: {{classes: {needed}}}`." if spec.factory in BUILT_IN_MODELS else "")
        )

    module.float().to(sample.device).eval()
    if spec.factory in BUILT_IN_MODELS:
        # Faster, but a user's network may call `view` on what would then not be contiguous.
        module.to(memory_format=torch.channels_last)
    with torch.no_grad():
        module(sample)  # Lazy layers get their parameters only now.
    learner = Learner(module, spec.training, output=network.output)
    if journal.weights:
        module.load_state_dict(journal.weights)
        learner.optimizer.load_state_dict(journal.optimizer)
    return learner


@contextmanager
def _blaming_recipe(case: Case, model: str) -> Iterator[None]:
    place = f"{case.place('models', model, 'training')}: `{model}` cannot be trained"
    try:
        yield
    except SafetyCaseError as error:
        raise InputError(f"{place}: {error}".rstrip()) from error
    except torch.OutOfMemoryError as error:
        raise InputError(f"{place}: the device is out of memory. Lower `batch_size`.") from error
    except Exception as error:
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error


@contextmanager
def _sole_writer(destination: Destination) -> Iterator[None]:
    folder = destination.journal.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{destination.journal}.lock", timeout=0):
            yield
    except filelock.Timeout as error:
        raise InputError(
            f"{folder}: another training run is writing here. Wait for it, or stop it."
        ) from error
    except OSError as error:
        raise InputError(
            f"{folder}: the checkpoints or the log cannot be written: {error}. Finished epochs "
            "are kept: mend that and run the command again."
        ) from error
