"""Wide residual networks (Zagoruyko and Komodakis 2016), without dropout.

WRN-28-10 has 36,479,194 weights and WRN-40-10 has 55,841,754.
"""

from torch import Tensor, nn


class _PreActivatedBlock(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(width_in), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            nn.Conv2d(width_in, width, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
        )
        self.projection = None
        if width != width_in:
            self.projection = nn.Conv2d(width_in, width, 1, stride, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        activated = self.activate(maps)
        shortcut = maps if self.projection is None else self.projection(activated)
        total: Tensor = self.residual(activated) + shortcut
        return total


class WideResNet(nn.Module):
    def __init__(self, channels: int, classes: int, *, depth: int, widening: int) -> None:
        super().__init__()
        width = 16
        self.features = nn.Sequential(nn.Conv2d(channels, width, 3, padding=1, bias=False))
        for base, first_stride in ((16, 1), (32, 2), (64, 2)):
            for stride in [first_stride] + [1] * ((depth - 4) // 6 - 1):
                self.features.append(_PreActivatedBlock(width, base * widening, stride))
                width = base * widening
        self.features.append(nn.BatchNorm2d(width))
        self.features.append(nn.ReLU(inplace=True))
        self.classifier = nn.Linear(width, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(images).mean(dim=(2, 3)))
        return logits
