"""Which detectors of pytorch-ood can be served, and what each must be fed."""

import inspect
from collections.abc import Collection
from typing import Any, Literal

from safety_case.errors import InputError, suggestion
from safety_case.supervisors.protocol import Need

Diet = Literal["logits", "features", "feature_maps", "inputs", "last_layer"]

SUPPLIED = frozenset({"model", "encoder", "backbone", "head", "w", "b"})
"""Constructor arguments that come from the network, never from the case."""

_INNER_LAYERS = "it reads the network's inner layers, and only the final features are shared"
_UNSERVED = {
    "Gram": _INNER_LAYERS,
    "MultiMahalanobis": _INNER_LAYERS,
    "NACUE": _INNER_LAYERS,
    "RankFeat": "it needs spatial feature maps, and only the pooled features are shared",
    "MCD": "it switches dropout on, so its scores are random and no threshold can be frozen",
    "MCM": "it compares with text embeddings, which a classifier does not have",
}
_LAST_LAYER = frozenset({"GradNorm", "GradUncertainty"})


class Detector:
    def __init__(self, name: str) -> None:
        self.name = name
        self.cls, self.diet = _find(name)
        self.signature = inspect.signature(self.cls)
        arguments, on_last_layer = self.signature.parameters.keys(), self.diet == "last_layer"
        wants: dict[Need, object] = {
            "training": self.cls.requires_fit,
            "labels": self.cls.requires_fit,
            "inputs": self.diet == "inputs",
            "features": on_last_layer or arguments & {"encoder", "backbone"},
            "head": on_last_layer or arguments & {"head", "w"},
        }
        self.needs = frozenset(need for need, wanted in wants.items() if wanted)

    def check_arguments(self, given: Collection[str]) -> None:
        own = {
            name: parameter
            for name, parameter in self.signature.parameters.items()
            if name not in SUPPLIED and parameter.kind is not parameter.VAR_KEYWORD
        }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self.signature.parameters.values())
        for name in given:
            if name in SUPPLIED:
                raise InputError(f"`{name}` of `{self.name}` comes from the network; leave it out")
            if name not in own and not takes_any:
                raise InputError(f"`{self.name}` takes no `{name}`." + suggestion(name, own))
        for name, parameter in own.items():
            if parameter.default is parameter.empty and name not in given:
                raise InputError(f"`{self.name}` needs the parameter `{name}`; add it")


def _find(name: str) -> tuple[Any, Diet]:
    try:
        import pytorch_ood.api as api
        import pytorch_ood.detector as library
    except ImportError as error:
        raise InputError(
            f"`method: pytorch_ood` needs that library: `pip install pytorch-ood` ({error})"
        ) from error

    classes = {
        known: found
        for known, found in vars(library).items()
        if isinstance(found, type) and issubclass(found, api.Detector)
    }
    if name not in classes:
        raise InputError(f"pytorch-ood has no detector `{name}`." + suggestion(name, classes))
    if not hasattr(api, "LogitsDetector"):
        raise InputError("this pytorch-ood is too old: `pip install 'pytorch-ood>=0.4'`")

    cls = classes[name]
    diets: dict[Diet, type] = {
        "logits": api.LogitsDetector,
        "features": api.FeaturesDetector,
        "feature_maps": api.FeatureMapsDetector,
        "inputs": api.GradientDetector,
    }
    diet = next((diet for diet, base in diets.items() if issubclass(cls, base)), None)
    if name in _UNSERVED or diet is None:
        reason = _UNSERVED.get(name, "it takes neither logits, features nor images")
        raise InputError(f"pytorch-ood's `{name}` cannot be a supervisor: {reason}")
    return cls, "last_layer" if name in _LAST_LAYER else diet
