"""Records the torch calls of one pass, and runs later passes with some of them replaced.

The network's own Python code still runs, so this serves networks that torch.fx cannot trace. A pass
that makes other calls than the recorded ones is stopped.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Function = Callable[..., Any]
Pass = Callable[[Tensor], dict[str, Tensor]]

# Once an image's values are in Python, the calls that follow may differ from image to image.
_READS_VALUES = frozenset(
    {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "data_ptr", "__contains__"}
    | {"__bool__", "__int__", "__float__", "__index__", "__array__", "__dlpack__"}
    # The size of these results tells the values too.
    | {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
)


class Untraceable(Exception):
    """The recorded calls do not stand for every pass."""


@dataclass(eq=False)
class Call:
    """A call on something computed from the images."""

    position: int
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    sources: dict[int, "Call"]
    """By the `id` of each argument that comes from the images, the call that last wrote it."""
    uses: int = 0

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "")

    def arguments(self, **defaults: Any) -> dict[str, Any]:
        """The arguments by name, given the function's parameters in order."""
        return defaults | dict(zip(defaults, self.args, strict=False)) | self.kwargs

    def sole_use_of(self, argument: object) -> "Call | None":
        """The call that made `argument`, if nothing but this call reads its result."""
        source = self.sources.get(id(argument))
        return source if source is not None and source.uses == 1 else None


@dataclass
class Trace:
    functions: list[Function] = field(default_factory=list)
    """Of every call, in order."""
    calls: list[Call] = field(default_factory=list)
    image_shape: tuple[int, ...] = ()

    def record(self, run: Pass, images: Tensor) -> dict[str, Tensor]:
        self.image_shape = images.shape[1:]
        recorder = _Recorder(self, images)
        with recorder:
            outputs = run(images)
        if recorder.read_values:
            raise Untraceable("its control flow may depend on the images")
        recorder.note_uses(outputs)
        return outputs


@dataclass(frozen=True)
class Replay:
    functions: Sequence[Function]
    replacements: Mapping[int, Function]
    """By position. Each takes the arguments of the call that it replaces."""
    image_shape: tuple[int, ...]

    def strictly(self, run: Pass, images: Tensor) -> dict[str, Tensor]:
        with _Replacer(self) as replacer:
            outputs = run(images)
        if replacer.strayed or replacer.position != len(self.functions):
            raise Untraceable("its passes do not all make the same calls")
        return outputs

    def __call__(self, run: Pass, images: Tensor) -> dict[str, Tensor]:
        # Replacements keep the recorded paddings and strides, which may depend on the size.
        if images.shape[1:] != self.image_shape:
            return run(images)
        try:
            return self.strictly(run, images)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception:
            # Whatever went wrong, the network as it was written has the last word.
            return run(images)


class _Recorder(TorchFunctionMode):
    def __init__(self, trace: Trace, images: Tensor) -> None:
        self._trace = trace
        # Each call keeps its result alive, so an `id` is never reused.
        self._writers = {id(images): _given(images)}
        self.read_values = False

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        position = len(self._trace.functions)
        self._trace.functions.append(func)
        sources = {}
        for tensor in _tensors((args, kwargs)):
            # The weights are frozen, so this came from the images, through code that we cannot
            # see into, such as TorchScript.
            if tensor.requires_grad and id(tensor) not in self._writers:
                self._writers[id(tensor)] = _given(tensor)
            if id(tensor) in self._writers:
                sources[id(tensor)] = self._writers[id(tensor)]
        call = Call(position, func, args, kwargs or {}, result, sources)
        self.read_values |= bool(sources) and _reads_values(call)
        written = list(_tensors(args[0] if call.name == "__setitem__" else result))
        if sources and written:
            self.note_uses((args, kwargs))
            self._trace.calls.append(call)
            self._writers |= {id(tensor): call for tensor in written}
        return result

    def note_uses(self, values: object) -> None:
        for tensor in _tensors(values):
            if writer := self._writers.get(id(tensor)):
                writer.uses += 1


class _Replacer(TorchFunctionMode):
    def __init__(self, replay: Replay) -> None:
        self._functions = replay.functions
        self._replacements = replay.replacements
        self.position = 0
        self.strayed = False

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        position = self.position
        if position == len(self._functions) or func != self._functions[position]:
            self.strayed = True
            raise Untraceable("its passes do not all make the same calls")
        self.position += 1
        return self._replacements.get(position, func)(*args, **(kwargs or {}))


def _reads_values(call: Call) -> bool:
    if call.name == "__getitem__":
        masks = (index for index in _tensors(call.args[1]) if index.dtype == torch.bool)
        return any(id(mask) in call.sources for mask in masks)
    return call.name in _READS_VALUES or (
        call.name == "where" and len(call.sources) == len(call.args) == 1 and not call.kwargs
    )


def _given(tensor: Tensor) -> Call:
    return Call(-1, torch.empty, (), {}, tensor, {})


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
