"""A segmenter small enough to train in seconds."""

from torch import nn

CLASSES = 4


def build():
    """Gives logits at half the image's size. The input of the last layer is the feature map."""
    return nn.Sequential(
        nn.Conv2d(3, 24, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(24, 24, 1),
        nn.ReLU(),
        nn.Conv2d(24, CLASSES, 1),
    )
