"""Small projects for tests that go through the whole product."""

import csv
import json
import textwrap

import numpy as np

NETWORK = """
import os

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 6, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        if log := os.environ.get("PASS_LOG"):
            with open(log, "a") as stream:
                print(len(x), file=stream)
        return self.head(self.body(x).flatten(1))


def build():
    return Net()
"""


def series(dataset, scores, **columns):
    """Rows of a score table. A column is one value for all rows, or a value for each."""
    return [
        {"dataset": dataset, "sample": f"{dataset}-{row}", "score": repr(float(score))}
        | {name: value if np.isscalar(value) else value[row] for name, value in columns.items()}
        for row, score in enumerate(scores)
    ]


def normal(mean, count=400, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, count)


def separated(near=1.0, far=6.0, **columns):
    """Inliers around 0; AUROC is about 0.76 on `near` and 1 on `far`."""
    return [
        *series("in_distribution", normal(0, seed=1), **columns),
        *series("near", normal(near, seed=2), **columns),
        *series("far", normal(far, seed=3), **columns),
    ]


def write_table(path, rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, names)
        writer.writeheader()
        writer.writerows(rows)


def table_case(folder, body, rows=None, name="case"):
    write_table(folder / f"{name}.csv", separated() if rows is None else rows)
    path = folder / f"{name}.yaml"
    head = f"safety_case: 1\nmodels: {{net: {{scores: {name}.csv}}}}\n"
    path.write_text(head + textwrap.dedent(body))
    return path


def coloured(count, seed):
    """Noisy 6 x 6 images in which the channel of the label is the brightest."""
    generator = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = generator.integers(0, 130, (count, 6, 6, 3))
    images[np.arange(count), :, :, labels] += generator.integers(10, 120, (count, 1, 1))
    return images.astype(np.uint8), labels


def network_case(folder, body):
    """Three checkpoints that get better and then worse, with training, inlier and outlier data."""
    import torch

    (folder / "net.py").write_text(NETWORK)
    generator = torch.Generator().manual_seed(0)
    for epoch, error in ((1, 3.0), (2, 0.1), (10, 2.0)):
        body_weight = torch.eye(3).repeat(2, 1) + 0.05 * torch.randn(6, 3, generator=generator)
        head = 6 * torch.eye(3).repeat(1, 2) + error * torch.randn(3, 6, generator=generator)
        state = {
            "body.0.weight": body_weight[:, :, None, None],
            "body.0.bias": torch.zeros(6),
            "head.weight": head,
            "head.bias": torch.zeros(3),
        }
        torch.save(state, folder / f"epoch_{epoch}.pt")
    for name, (images, labels) in {"train": coloured(150, 1), "test": coloured(300, 2)}.items():
        np.savez(folder / f"{name}.npz", images=images, labels=labels)
    grey = np.random.default_rng(3).integers(0, 130, (200, 6, 6, 3), dtype=np.uint8)
    np.savez(folder / "grey.npz", images=grey)
    path = folder / "case.yaml"
    head = "safety_case: 1\nmodels:\n  net: {factory: 'net.py:build', checkpoints: epoch_*.pt}\n"
    path.write_text(head + textwrap.dedent(body))
    return path


NETWORK_DATA = """
data:
  train: {path: train.npz}
  in_distribution: {path: test.npz}
  ood: {grey: {path: grey.npz}}
  split: {tune: 0.2, calibrate: 0.2}
"""


def results_of(output, name="case"):
    return json.loads((output / name / "latest" / "results.json").read_text())
