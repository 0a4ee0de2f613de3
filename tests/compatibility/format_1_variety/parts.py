import numpy as np
import torch
from torch import nn

from safety_case import Supervisor


def build():
    def stage(inputs):
        return [nn.Conv2d(inputs, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()]

    pooled = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)]
    return nn.Sequential(*stage(3), *stage(16), *pooled)


def gamma(image):
    return torch.from_numpy(np.asarray(image) / 255).permute(2, 0, 1).float() ** 0.9


class FromMean(Supervisor):
    needs = frozenset({"training", "features"})

    def fit(self, data):
        self.state = {"mean": data.features.mean(dim=0)}

    def score(self, batch):
        return -(batch.features - self.state["mean"]).norm(dim=1)
