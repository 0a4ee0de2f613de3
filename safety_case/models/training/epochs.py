"""One epoch of SGD, which depends on nothing but the state before it, the seed and its number."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from safety_case.case.sections.models import Training
from safety_case.errors import InputError
from safety_case.models.backends.module.returned import as_rows, logits_key, named_outputs
from safety_case.models.training.batches import Batches, Labelled
from safety_case.models.training.journal import Row
from safety_case.progress import Advance


def learning_rate(recipe: Training, epoch: int) -> float:
    drops = recipe.drop_after
    if drops is None:
        drops = tuple({recipe.epochs // 2, recipe.epochs * 3 // 4} - {0})
    return recipe.learning_rate / math.pow(10, sum(epoch > drop for drop in drops))


def seed_for(recipe: Training, epoch: int, stream: int = 0) -> int:
    return int(np.random.SeedSequence([recipe.seed, epoch, stream]).generate_state(1)[0])


class Learner:
    def __init__(self, module: nn.Module, recipe: Training, *, output: str | None) -> None:
        self.module = module
        self.optimizer = torch.optim.SGD(
            [parameter for parameter in module.parameters() if parameter.requires_grad],
            lr=recipe.learning_rate,
            momentum=recipe.momentum,
            weight_decay=recipe.weight_decay,
        )
        self._recipe = recipe
        self._output = output

    def learn(self, epoch: int, batches: Batches, advance: Advance) -> Row:
        rate = learning_rate(self._recipe, epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        torch.manual_seed(seed_for(self._recipe, epoch))
        order = torch.Generator().manual_seed(seed_for(self._recipe, epoch, stream=1))
        self.module.train()
        with torch.enable_grad():
            measured = self._go_through("train", batches.shuffled(order), advance)
        if not math.isfinite(loss := measured["train_loss"]):
            raise InputError(
                f"the loss became {loss} in epoch {epoch}. Lower `learning_rate`, and check `mean` "
                "and `std`."
            )
        return {"epoch": epoch, "learning_rate": rate} | measured

    def validate(self, batches: Labelled, advance: Advance) -> Row:
        self.module.eval()
        with torch.no_grad():
            return self._go_through("validation", batches, advance)

    def _go_through(self, part: str, batches: Labelled, advance: Advance) -> Row:
        """Mean loss and accuracy. Where gradients are on, each batch is also a step of SGD."""
        # Sums stay on the device until the end, so that the host never waits for a batch.
        sums = []
        seen = 0
        for images, labels in batches:
            logits = self._logits(images)
            loss = functional.cross_entropy(logits, labels)
            if torch.is_grad_enabled():
                self.optimizer.zero_grad()
                torch.autograd.backward(loss)
                self.optimizer.step()
            correct = (logits.argmax(dim=1) == labels).sum()
            sums.append(torch.stack([loss.detach() * len(labels), correct]))
            seen += len(labels)
            advance(len(labels))
        mean_loss, accuracy = (torch.stack(sums).cpu().double().sum(dim=0) / seen).tolist()
        return {f"{part}_loss": mean_loss, f"{part}_accuracy": accuracy}

    def _logits(self, images: Tensor) -> Tensor:
        outputs = named_outputs(self.module(images))
        # Some networks return one tensor in eval mode and a named tuple while they train.
        named = self._output if self._output in outputs else None
        return as_rows(outputs[logits_key(outputs, images=len(images), named=named)])
