"""A small classification problem on which every sound supervisor finds the outliers."""

import copy
import functools
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 10
FEATURES = 64
_PER_CLASS = 120


class ToyNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 4, stride=4),
            nn.BatchNorm2d(8),
            nn.Softplus(),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(8 * 8 * 8, FEATURES),
            # Smooth, because at a ReLU's kink rounding alone can change a gradient.
            nn.Softplus(beta=2),
        )
        self.head = nn.Linear(FEATURES, CLASSES)

    def run(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(inputs)
        return self.head(features), features

    def forward(self, inputs: Tensor) -> Tensor:
        return self.run(inputs)[0]


@dataclass(frozen=True, eq=False)
class Problem:
    """The images are normalised, 3 x 32 x 32."""

    network: ToyNetwork
    training: Tensor
    labels: Tensor
    tuning: Tensor
    inliers: Tensor
    outliers: Tensor
    std: Tensor


def toy_problem() -> Problem:
    """With a network of its own, so that a supervisor that spoils one spoils no other check."""
    problem = _trained()
    return replace(problem, network=copy.deepcopy(problem.network))


@functools.cache
def _trained() -> Problem:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        patterns = _patterns(CLASSES)
        labels = torch.arange(CLASSES * _PER_CLASS) % CLASSES
        training, tuning, inliers = (_noisy(patterns[labels[:n]]) for n in (len(labels), 60, 30))
        outliers = _noisy(_patterns(30))

        network = ToyNetwork()
        for step in torch.arange(len(labels)).repeat(3).view(-1, 40):
            network.zero_grad()
            loss = functional.cross_entropy(network(training[step]), labels[step])
            parameters = list(network.parameters())
            # By hand, because importing torch's optimisers takes longer than this training.
            for parameter, slope in zip(
                parameters, torch.autograd.grad(loss, parameters), strict=True
            ):
                parameter.detach().sub_(slope, alpha=0.1)
    network.eval().requires_grad_(False)
    std = torch.tensor([0.25, 0.2, 0.3]).view(1, 3, 1, 1)
    return Problem(network, training, labels, tuning, inliers, outliers, std)


def _patterns(count: int) -> Tensor:
    patterns: Tensor = functional.interpolate(torch.randn(count, 3, 8, 8), size=32)
    return patterns


def _noisy(patterns: Tensor) -> Tensor:
    return patterns + 0.5 * torch.randn_like(patterns)
