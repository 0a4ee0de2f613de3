"""DenseNet-121 (Huang et al. 2017) with a 3 x 3 stem and no early pooling: 6,956,298 weights."""

import torch
from torch import Tensor, nn

_GROWTH = 32
_LAYERS = (6, 12, 24, 16)


def _activated_convolution(width_in: int, width: int, kernel: int) -> list[nn.Module]:
    return [
        nn.BatchNorm2d(width_in),
        nn.ReLU(inplace=True),
        nn.Conv2d(width_in, width, kernel, padding=kernel // 2, bias=False),
    ]


class _DenseLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(
            *_activated_convolution(width, 4 * _GROWTH, 1),
            *_activated_convolution(4 * _GROWTH, _GROWTH, 3),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps, self.grow(maps)], dim=1)


class DenseNet121(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        width = 2 * _GROWTH
        self.features = nn.Sequential(nn.Conv2d(channels, width, 3, padding=1, bias=False))
        for block, layers in enumerate(_LAYERS):
            if block:
                transition = _activated_convolution(width, width // 2, 1)
                self.features.append(nn.Sequential(*transition, nn.AvgPool2d(2)))
                width //= 2
            dense = (_DenseLayer(width + _GROWTH * index) for index in range(layers))
            self.features.append(nn.Sequential(*dense))
            width += _GROWTH * layers
        self.features.append(nn.BatchNorm2d(width))
        self.features.append(nn.ReLU(inplace=True))
        self.classifier = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(images).mean(dim=(2, 3)))
        return logits
