"""The demo's network and data: scikit-learn's 8 x 8 handwritten digits and its two photographs."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images
from torch import nn

KNOWN_DIGITS = 6
TRAINING_IMAGES = 420

Samples = list[tuple[Image.Image, int]]


def network() -> nn.Module:
    def convolution(width_in: int, width: int) -> list[nn.Module]:
        return [nn.Conv2d(width_in, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]

    return nn.Sequential(
        *convolution(1, 16),
        nn.MaxPool2d(2),
        *convolution(16, 24),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(96, 48),
        nn.ReLU(),
        nn.Linear(48, KNOWN_DIGITS),
    )


def _digits(*, known: bool) -> Samples:
    digits = load_digits()
    pixels = np.round(digits.images * (255 / 16)).astype(np.uint8)
    # RandomState's stream never changes, so the committed checkpoints keep their training set.
    order = np.random.RandomState(0).permutation(len(pixels))
    return [
        (Image.fromarray(pixels[row]), int(digits.target[row]))
        for row in order
        if (digits.target[row] < KNOWN_DIGITS) == known
    ]


def training_digits() -> Samples:
    return _digits(known=True)[:TRAINING_IMAGES]


def held_out_digits() -> Samples:
    return _digits(known=True)[TRAINING_IMAGES:]


def unknown_digits() -> Samples:
    return _digits(known=False)


def photo_patches() -> Samples:
    """Squares that do not overlap, each stretched to full contrast as a digit is."""
    side, patches = 32, []
    for photo in load_sample_images().images:
        grey = Image.fromarray(photo).convert("L")
        for top in range(0, grey.height - side + 1, side):
            for left in range(0, grey.width - side + 1, side):
                square = grey.crop((left, top, left + side, top + side)).reduce(side // 8)
                values = np.asarray(square, dtype=np.float64)
                values = (values - values.min()) / max(np.ptp(values), 1)
                patches.append((Image.fromarray(np.round(values * 255).astype(np.uint8)), 0))
    return patches
