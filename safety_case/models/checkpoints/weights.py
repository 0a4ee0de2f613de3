"""Finds the weights among what a checkpoint holds, and identifies them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from safety_case.errors import InputError, suggestion
from safety_case.models.checkpoints.files import read_file
from safety_case.models.checkpoints.unpickling import Skipped, refusal, skipped_in

USUAL_KEYS = ("state_dict", "model_state_dict", "model", "net")

_WRAPPERS = frozenset({"module", "_orig_mod"})
_DEEPEST = 3

State = dict[str, Tensor]


def read_state(path: Path, *, key: str | None = None) -> State:
    """The weights in a checkpoint, under the names they were saved with.

    `key` leads to them through nested dictionaries and name prefixes, with dots between the steps.
    """
    content = read_file(path)
    if key is not None:
        content = _descend(content, key, path)
    # Either of a pickled network and the weights beside it could be what ships.
    for network in _pickled_networks(content):
        raise refusal(path, network.name)
    candidates = dict(_nested_states(content))
    bare = _tensors(content) if isinstance(content, Mapping) else {}
    usual = [steps for steps in candidates if steps[-1] in USUAL_KEYS]
    # Loose tensors beside nested weights are bookkeeping, unless they are named like layers.
    if bare and (not candidates or any(name.endswith(".weight") for name in bare)):
        candidates[()] = bare
        usual.append(())
    if not candidates:
        raise InputError(
            f"{path}: holds no weights{f' under `{key}`' if key else ''}. Save them with "
            "`torch.save(network.state_dict(), FILE)`."
        )

    first = candidates[(usual or list(candidates))[0]]
    # Averaged weights beside the plain ones have the same names, and either could be what ships.
    rivals = [
        steps
        for steps, state in candidates.items()
        if not usual or steps in usual or _same_layers(state, first)
    ]
    if len(rivals) > 1 and len({weights_digest(candidates[steps]) for steps in rivals}) > 1:
        places = (".".join(filter(None, (key, *steps))) for steps in rivals)
        listed = ", ".join(f"`{place}`" if place else "the top level" for place in places)
        raise InputError(
            f"{path}: holds several sets of weights: {listed}. Name the one that ships with "
            "`state_key` in the model's section, or save it alone."
        )
    for skipped in skipped_in(first):
        raise refusal(path, skipped.name)
    return first


def stored_epoch(path: Path) -> int | None:
    """The file's own `epoch` field. A file that cannot be read has none; loading it says why."""
    try:
        content = read_file(path, tensors=False)
    except InputError:
        return None
    epoch = content.get("epoch") if isinstance(content, Mapping) else None
    if isinstance(epoch, Skipped):
        epoch = epoch.number
    if isinstance(epoch, Tensor) and epoch.numel() == 1:
        epoch = epoch.item()
    if isinstance(epoch, float) and epoch.is_integer():
        epoch = int(epoch)
    return int(str(epoch)) if isinstance(epoch, int | str) and str(epoch).isdecimal() else None


def weights_digest(state: Mapping[str, Tensor]) -> str:
    """A SHA-256 of weights as they run, in float32, whatever their wrapper, device or layout."""
    digest = hashlib.sha256()
    for name, saved_as in sorted(plain_names(state).items()):
        if not is_batch_counter(name):
            digest.update(f"\n{name}\n".encode())
            for piece in _encoded(state[saved_as]):
                digest.update(piece)
    return digest.hexdigest()


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """Each name by its form without the steps that DataParallel and torch.compile add."""
    given = list(names)
    plain = {_unwrapped(name): name for name in given}
    return plain if len(plain) == len(given) else {name: name for name in given}


def is_batch_counter(name: str) -> bool:
    """BatchNorm's counter, which old files lack and which has no effect outside training."""
    return name.rpartition(".")[2] == "num_batches_tracked"


def _unwrapped(name: str) -> str:
    *owners, last = name.split(".")
    return ".".join([*(owner for owner in owners if owner not in _WRAPPERS), last])


def _encoded(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, Tensor):
        tensor = value.detach().cpu()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        if tensor.is_floating_point():
            tensor = tensor.float()
        yield f"{tensor.dtype}{tuple(tensor.shape)}".encode()
        if tensor.numel():
            yield tensor.contiguous().view(-1).view(torch.uint8).numpy().data
    elif isinstance(value, Mapping):
        yield from _encoded(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}]".encode()
        for item in value:
            yield from _encoded(item)
    else:
        yield repr(value).encode()


def _is_entry(name: object, value: object) -> bool:
    return isinstance(name, str) and (isinstance(value, Tensor) or name.endswith("_extra_state"))


def _tensors(content: Mapping[Any, Any]) -> State:
    return {name: value for name, value in content.items() if _is_entry(name, value)}


def _nested_states(
    content: object, steps: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], State]]:
    if not isinstance(content, Mapping) or len(steps) == _DEEPEST:
        return
    for name, inner in content.items():
        if not isinstance(name, str) or not isinstance(inner, Mapping) or _is_entry(name, inner):
            continue
        state = _tensors(inner)
        # Dictionaries of metrics hold tensors too, but only single numbers.
        if any(isinstance(value, Tensor) and value.ndim for value in state.values()):
            yield (*steps, name), state
        else:
            yield from _nested_states(inner, (*steps, name))


def _pickled_networks(content: object) -> Iterator[Skipped]:
    """Lightning's hyperparameters may hold a copy of a network that was passed in."""
    if isinstance(content, Mapping):
        content = [value for name, value in content.items() if name != "hyper_parameters"]
    return (one for one in skipped_in(content) if one.is_network)


def _same_layers(one: State, other: State) -> bool:
    names, others = plain_names(one).keys(), plain_names(other).keys()
    return len(names & others) > len(names | others) / 2


def _descend(content: object, key: str, path: Path) -> object:
    entries = {str(k): v for k, v in content.items()} if isinstance(content, Mapping) else {}
    if key in entries:
        return entries[key]
    step, _, rest = key.partition(".")
    if rest and step in entries:
        return _descend(entries[step], rest, path)
    prefix = f"{key}."
    under = {name.removeprefix(prefix): v for name, v in entries.items() if name.startswith(prefix)}
    if under:
        return under
    # A prefix within the usual dictionary needs no `state_dict.` before it.
    for usual in USUAL_KEYS:
        inner = entries.get(usual)
        if isinstance(inner, Mapping) and any(str(name).startswith(prefix) for name in inner):
            return _descend(inner, key, path)
    known = dict.fromkeys(name.partition(".")[0] for name in entries)
    raise InputError(f"{path}: has nothing under `{key}` (`state_key`).{suggestion(step, known)}")
