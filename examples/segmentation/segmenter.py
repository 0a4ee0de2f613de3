"""A segmenter small enough to train in seconds."""

from torch import nn

CLASSES = ["sky", "verge", "road", "car"]


def build():
    """Gives logits at half the image's size. The input of the last layer is the feature map."""
    return nn.Sequential(
        nn.Conv2d(3, 12, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(12, 12, 1),
        nn.ReLU(),
        nn.Conv2d(12, len(CLASSES), 1),
    )
