"""The network of traffic_signs.yaml: small enough to train on a laptop."""

from torch import nn


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU())


def network(classes):
    return nn.Sequential(
        # Exposure differs so much between tracks that it would be learnt in place of the sign.
        nn.GroupNorm(1, 3, affine=False),
        block(3, 16),
        block(16, 32),
        block(32, 64),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64 * 4 * 4, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )
