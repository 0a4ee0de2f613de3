"""A small classification problem on which every sound supervisor finds the outliers."""

import copy
import functools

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


class Problem:
    """The images are normalised, 3 x 32 x 32."""

    def __init__(self) -> None:
        patterns = _patterns(CLASSES)
        self.labels = labels = torch.arange(CLASSES * _PER_CLASS) % CLASSES
        images = [_noisy(patterns[labels[:count]]) for count in (len(labels), 60, 30)]
        self.training, self.tuning, self.inliers = images
        self.outliers = _noisy(_patterns(30))
        self.std = torch.tensor([0.25, 0.2, 0.3]).view(1, 3, 1, 1)
        self.network = ToyNetwork()
        weights = list(self.network.parameters())
        for step in torch.arange(len(labels)).repeat(3).view(-1, 40):
            loss = functional.cross_entropy(self.network(self.training[step]), labels[step])
            # By hand, because importing torch's optimisers takes longer than this training.
            for weight, slope in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                weight.detach().sub_(slope, alpha=0.1)
        self.network.eval().requires_grad_(False)


def toy_problem() -> Problem:
    """A copy, so that a supervisor that spoils one spoils no other check."""
    return copy.deepcopy(_trained())


@functools.cache
def _trained() -> Problem:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        return Problem()


def _patterns(count: int) -> Tensor:
    patterns: Tensor = functional.interpolate(torch.randn(count, 3, 8, 8), size=32)
    return patterns


def _noisy(patterns: Tensor) -> Tensor:
    return patterns + 0.5 * torch.randn_like(patterns)
