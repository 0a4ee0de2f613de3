"""Brings batches to one device, and halves them when its memory runs out."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.errors import MeasurementError
from safety_case.models import keep_freed_memory, with_float64
from safety_case.scoring.faults import out_of_memory

_BATCH_PIXELS = {"cpu": 1 << 16, "mps": 1 << 21, "cuda": 1 << 23}
"""A CPU is fastest while a layer's activations stay in its caches. With the channels last, a
batch of twice as many pixels is faster still.
"""
_MOST_IMAGES = {"cpu": 256, "mps": 1024, "cuda": 1024}
_FEWEST_IMAGES, _FEWEST_WITHIN = 4, 1 << 18
"""A batch has at least so many images, as long as they have no more pixels than this."""
_WAY_OUT = "Free some of its memory, or choose another device with --safety-device."


def default_batch_size(device: torch.device, pixels: int, *, channels_last: bool = False) -> int:
    """The number of images in a batch on this device, if each has so many pixels."""
    kind = device.type if device.type in _MOST_IMAGES else "cpu"
    fewest = min(_FEWEST_IMAGES, _FEWEST_WITHIN // pixels)
    room = _BATCH_PIXELS[kind] * (2 if channels_last and kind == "cpu" else 1)
    return max(1, fewest, min(_MOST_IMAGES[kind], room // pixels))


class Feeder:
    """Serves one device for a whole run, and remembers which batches were too large for it."""

    def __init__(self, device: torch.device) -> None:
        self.computes_on, self.device = device, with_float64(device)
        self._ceilings: dict[Hashable, int] = {}
        keep_freed_memory()

    def within_memory(self, work: Hashable, size: int, carry_on: Callable[[int], None]) -> None:
        """Calls `carry_on` with a batch size, and again with half of it whenever memory runs out.

        The size that held is the most that the same kind of `work` gets from then on.
        """
        size = min(size, self._ceilings.get(work, size))
        while size:
            try:
                return carry_on(size)
            except Exception as error:
                if not out_of_memory(error):
                    raise
            # Outside the handler, where the traceback no longer holds the failed work.
            if self.device.type == "cuda":
                torch.cuda.empty_cache()
            self._ceilings[work] = size = size // 2
        del self._ceilings[work]
        raise MeasurementError(
            f"`{self.computes_on}` ran out of memory on a single sample. {_WAY_OUT}"
        )

    def moved(self, what: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors on the device. `what` names them in the error if they do not fit."""
        try:
            return {name: one.to(self.device) for name, one in tensors.items()}
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
        size = sum(one.nbytes for one in tensors.values()) >> 20
        raise MeasurementError(f"`{self.device}` has no room for {what} ({size:,} MiB). {_WAY_OUT}")


def sent(batches: Iterable[NDArray[Any]], device: torch.device) -> Iterator[Tensor]:
    """Moves each batch to the device, as a tensor."""
    on_host = map(torch.from_numpy, batches)
    if device.type == "cuda":
        return _prefetched(on_host, device)
    return (batch.to(device) for batch in on_host)


def _prefetched(on_host: Iterator[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Copies each batch from pinned memory, on a second stream, while the one before it runs."""
    copying = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    computing = torch.cuda.current_stream(device)

    def send() -> Tensor | None:
        batch = next(on_host, None)
        with torch.cuda.stream(copying):
            return None if batch is None else batch.pin_memory().to(device, non_blocking=True)

    ahead = send()
    while ahead is not None:
        computing.wait_stream(copying)
        ahead.record_stream(computing)
        ready, ahead = ahead, send()
        yield ready
