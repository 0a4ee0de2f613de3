"""Small residual networks (He et al. 2016) with projection shortcuts, which train on a CPU.

ResNet-8 has 78,042 weights and ResNet-20 has 272,474.
"""

from torch import Tensor, nn


def _normalised_convolution(width_in: int, width: int, kernel: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(width_in, width, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(width))


class _ResidualBlock(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_normalised_convolution(width_in, width, 3, stride),
            nn.ReLU(inplace=True),
            *_normalised_convolution(width, width, 3, 1),
        )
        self.shortcut = (
            nn.Identity() if stride == 1 else _normalised_convolution(width_in, width, 1, stride)
        )

    def forward(self, maps: Tensor) -> Tensor:
        total: Tensor = self.residual(maps) + self.shortcut(maps)
        return total.relu()


class ResNet(nn.Module):
    def __init__(self, channels: int, classes: int, *, depth: int) -> None:
        super().__init__()
        width = 16
        self.features = _normalised_convolution(channels, width, 3, 1)
        self.features.append(nn.ReLU(inplace=True))
        for stage_width, first_stride in ((16, 1), (32, 2), (64, 2)):
            for stride in [first_stride] + [1] * ((depth - 2) // 6 - 1):
                self.features.append(_ResidualBlock(width, stage_width, stride))
                width = stage_width
        self.classifier = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(images).mean(dim=(2, 3)))
        return logits
