"""What fitting changed on a third-party object, as tensors and JSON instead of a pickle."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from safety_case.supervisors.lazy import Tensor, torch

_OUTLINE = "learnt"


class _NotPlain(Exception):
    pass


def capture(fitted: object, nested: type) -> dict[str, Tensor]:
    """The attributes that are plain data, and those of attributes of the type `nested`.

    The rest are left out, so the caller must test whether what is captured suffices.
    """
    tensors: dict[str, Tensor] = {}

    def encode(value: object) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, torch.Tensor):
            key = f"{_OUTLINE}/{len(tensors)}"
            tensors[key] = value.detach().clone()
            return {"tensor": key}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if isinstance(value, dict):
            return {"pairs": [[encode(key), encode(item)] for key, item in value.items()]}
        if isinstance(value, nested):
            return {"attributes": attributes_of(value)}
        raise _NotPlain

    def attributes_of(owner: object) -> dict[str, Any]:
        found = {}
        for name, value in vars(owner).items():
            with suppress(_NotPlain):
                found[name] = encode(value)
        return found

    outline = json.dumps(attributes_of(fitted)).encode()
    return {**tensors, _OUTLINE: torch.tensor(list(outline), dtype=torch.uint8)}


def is_captured(state: Mapping[str, Tensor]) -> bool:
    return _OUTLINE in state


def restore(fresh: object, state: Mapping[str, Tensor]) -> None:
    """Set what `capture` found. Nothing is imported or constructed by name."""

    def decode(value: Any) -> object:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            return state[value["tensor"]]
        return {decode(key): decode(item) for key, item in value["pairs"]}

    def fill(owner: object, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            if isinstance(value, dict) and "attributes" in value:
                fill(vars(owner)[name], value["attributes"])
            else:
                vars(owner)[name] = decode(value)

    fill(fresh, json.loads(bytes(state[_OUTLINE].tolist())))
