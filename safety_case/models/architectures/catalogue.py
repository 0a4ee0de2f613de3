"""The built-in networks by name."""

from collections.abc import Callable
from functools import partial

from torch import nn

from safety_case.errors import InputError
from safety_case.models.architectures.densenet import DenseNet121
from safety_case.models.architectures.resnet import ResNet
from safety_case.models.architectures.vgg import VGG16
from safety_case.models.architectures.wide_resnet import WideResNet


def _factory(architecture: Callable[[int, int], nn.Module]) -> Callable[..., nn.Module]:
    def built_in(*, classes: int = 10, channels: int = 3) -> nn.Module:
        if type(classes) is not int or classes < 2:
            raise InputError(f"`classes` must be a whole number of at least 2, not {classes!r}.")
        if type(channels) is not int or channels not in (1, 3):
            raise InputError(f"`channels` must be 1 or 3, not {channels!r}.")
        return architecture(channels, classes)

    return built_in


ARCHITECTURES = {
    "vgg16": _factory(VGG16),
    "densenet121": _factory(DenseNet121),
    "wrn-28-10": _factory(partial(WideResNet, depth=28, widening=10)),
    "wrn-40-10": _factory(partial(WideResNet, depth=40, widening=10)),
    "resnet-8": _factory(partial(ResNet, depth=8)),
    "resnet-20": _factory(partial(ResNet, depth=20)),
}
