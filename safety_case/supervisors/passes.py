"""One network pass for a few supervisors, outside the scoring engine."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from safety_case.supervisors import given
from safety_case.supervisors.protocol import Batch, Need

Run = Callable[[Tensor], tuple[Tensor, Tensor | None]]
"""From normalised images to logits and features."""


def shared_pass(
    network: Callable[[Tensor], Tensor],
    run: Run,
    inputs: Tensor,
    std: Tensor,
    needs: Collection[Need],
) -> Batch:
    """A batch that holds what is needed and no more."""
    gradients = "gradients" in needs
    inputs = inputs.detach().requires_grad_(gradients)
    with torch.set_grad_enabled(gradients):
        logits, features = run(inputs) if "features" in needs else (network(inputs), None)
    if not (gradients or "inputs" in needs):
        return Batch(logits, features)

    def encoder(images: Tensor) -> Tensor:
        return given.present(run(images)[1], "the network has no features")

    return Batch(
        logits, features, inputs, network, std, encoder=None if features is None else encoder
    )
