"""A team's small project, used only through the public interface."""

import json
import runpy
import textwrap

import numpy as np
import torch

import safety_case
from tests.projects import coloured

NETWORK = """
import os
from pathlib import Path

import torch
from torch import nn

HERE = Path(__file__).parent


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 6, 1)
        self.norm = nn.BatchNorm2d(6)
        self.drop = nn.Dropout(0.5)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        pass  # before
        return self.head(self.drop(self.norm(self.conv(x)).relu().mean(dim=(2, 3))))


def build():
    return Net()
"""
SUPERVISOR = """
import os
from pathlib import Path

import torch

from safety_case import Supervisor

HERE = Path(__file__).parent


class Own(Supervisor):
    needs = frozenset({needs})

    def __init__(self):
        super().__init__()
        {init}

    def fit(self, data):
        {fit}

    def score(self, batch):
{score}
"""


def weights(seed=0):
    noise = 0.05 * torch.randn(6, 3, generator=torch.Generator().manual_seed(seed))
    return {
        "conv.weight": (torch.eye(3).repeat(2, 1) + noise)[:, :, None, None],
        "conv.bias": torch.zeros(6),
        "norm.weight": torch.ones(6),
        "norm.bias": torch.zeros(6),
        "norm.running_mean": torch.zeros(6),
        "norm.running_var": torch.ones(6),
        "head.weight": 6 * torch.eye(3).repeat(1, 2),
        "head.bias": torch.zeros(3),
    }


class Team:
    """As it stands, the case is released. Change `case` or a file, then `run`."""

    def __init__(self, folder):
        self.folder = folder
        self.network()
        torch.save(weights(), folder / "epoch_1.pt")
        grey = np.random.default_rng(3).integers(0, 130, (200, 6, 6, 3), dtype=np.uint8)
        self.images = {"in_distribution": coloured(300, 2)[0], "grey": grey}
        self.save("in_distribution", self.images["in_distribution"])
        self.save("grey", grey)
        self.save("train", coloured(90, 1)[0])
        self.model = {"factory": "net.py:build", "checkpoints": "epoch_*.pt"}
        self.data = {
            "train": {"path": "train.npz"},
            "in_distribution": {"path": "in_distribution.npz"},
            "ood": {"grey": {"path": "grey.npz"}},
        }
        self.case = {
            "safety_case": 1,
            "models": {"net": self.model},
            "data": self.data,
            "supervisors": {"baseline": "baseline"},
            "release": {"supervisor": "baseline", "threshold": {"false_rejection_rate": 0.2}},
            "requirements": [
                {"id": "misses", "check": "miss_rate <= 0.3"},
                {"id": "rejections", "check": "false_rejection_rate <= 0.5"},
                {"id": "accuracy", "check": "accuracy >= 0.8"},
            ],
        }

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def save(self, name, images):
        labels = {} if name == "grey" else {"labels": np.arange(len(images)) % 3}
        np.savez(self.folder / f"{name}.npz", images=images, **labels)

    def network(self, before="pass"):
        self.write("net.py", NETWORK.replace("pass  # before", before))

    def supervisor(self, score, *, needs=(), init="pass", fit="pass", ships=True):
        body = textwrap.indent(textwrap.dedent(score), " " * 8)
        self.write("own.py", SUPERVISOR.format(needs=needs, init=init, fit=fit, score=body))
        # First, so that it could harm those that come after it.
        self.case["supervisors"] = {"own": {"method": "own.py:Own"}, **self.case["supervisors"]}
        if ships:
            self.case["release"]["supervisor"] = "own"

    def load(self, reference):
        file, _, name = reference.partition(":")
        return runpy.run_path(str(self.folder / file), run_name="team")[name]

    def module(self):
        module = self.load("net.py:build")()
        module.load_state_dict(weights(), strict=False)
        return module.eval()

    def saved(self):
        self.write("case.yaml", json.dumps(self.case, indent=1))
        return self.folder / "case.yaml"

    def run(self, **options):
        return safety_case.run(self.saved(), progress=False, **options)

    def assert_guard_agrees(self, results, guard, forms=None):
        """On every verification image, one at a time."""
        for name, images in (forms or self.images).items():
            found = [guard(images[int(sample)]) for sample in results.samples(name)]
            recorded = results.scores(name) < results.candidate.threshold
            assert [bool(one.accepted) for one in found] == recorded.tolist()


def kinds(results, severity=None):
    return {found.kind for found in results.findings if severity in (None, found.severity)}


def check_of(results, requirement):
    (found,) = (c for c in results.checks if c.requirement == requirement and c.blocking)
    return found
