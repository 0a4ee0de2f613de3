"""A detector small enough to train in seconds, and the `decode` that reads its output."""

import torch
from torch import nn

CLASSES = 2
CELL = 8


def build():
    """For each cell of 8 x 8 pixels: objectness, the centre within it, log sides, class logits."""
    return nn.Sequential(
        nn.Conv2d(3, 16, 4, stride=4),
        nn.ReLU(),
        nn.Conv2d(16, 32, 6, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(32, 5 + CLASSES, 1),
    )


def decode(cells):
    """From one image's output to its boxes, in the pixels of the network's input."""
    objectness = cells[0].sigmoid()
    peaks = objectness == nn.functional.max_pool2d(objectness[None], 3, 1, 1)[0]
    rows, columns = (peaks & (objectness > 0.01)).nonzero().T
    offsets, log_sides, logits = cells[1:, rows, columns].T.split([2, 2, CLASSES], dim=1)
    centres = (torch.stack([columns, rows], dim=1) + offsets) * CELL
    sides = log_sides.exp() * CELL
    probabilities, labels = logits.softmax(dim=1).max(dim=1)
    return {
        "boxes": torch.cat([centres - sides / 2, centres + sides / 2], dim=1),
        "labels": labels,
        "scores": objectness[rows, columns] * probabilities,
        "logits": logits,
    }
