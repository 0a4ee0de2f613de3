"""Brings pixels to a device in batches, without waiting for the device between them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.errors import MeasurementError
from safety_case.models.devices import free_memory, with_float64
from safety_case.scoring.checkpoint.blocks import Block
from safety_case.scoring.faults import out_of_memory

if TYPE_CHECKING:
    from safety_case.data.images.image_set import Pixels

# Pixels to a batch. A CPU is fastest while a layer's activations stay in its caches.
_CPU_PIXELS = 64 * 32 * 32
_GPU_PIXELS = 1024 * 32 * 32
_SMALLEST_DEFAULT = 4
# A larger batch is no faster on any GPU.
_MOST_IMAGES, _MOST_PIXELS = 1024, 1 << 25
_WAY_OUT = "Free some of its memory, or choose another device with --safety-device."

_T = TypeVar("_T")


def default_batch_size(device: torch.device, height: int, width: int) -> int:
    if device.type == "cpu":
        return max(_SMALLEST_DEFAULT, min(256, _CPU_PIXELS // (height * width)))
    return max(8 * _SMALLEST_DEFAULT, min(1024, _GPU_PIXELS // (height * width)))


class Feeder:
    """Serves one device for a whole run, so that what it holds there outlives a checkpoint."""

    def __init__(self, device: torch.device, *, room: int | None = None) -> None:
        self.computes_on, self.device = device, with_float64(device)
        # The other half is for the network and its activations.
        self._room = self._free() // 2 if room is None else room
        self._resident: dict[str, Tensor] = {}
        self._appetites: dict[str, int] = {}
        self._ceilings: dict[str, tuple[int, int]] = {}
        """For each work that ran out of memory: the batch that held, and the bytes free then."""

    def keep_only(self, keys: Collection[str]) -> None:
        self._resident = {key: held for key, held in self._resident.items() if key in keys}

    def batches(self, pixels: "Pixels", block: Block, start: int, size: int) -> Iterator[Tensor]:
        """The block's rows from `start` on, as they are stored, on the device."""
        starts = range(start, len(block.rows), size)
        if (held := self._hold(pixels, block)) is not None:
            return (held[at : at + size] for at in starts)
        on_host = (read_rows(pixels, block.rows[at : at + size]) for at in starts)
        if self.device.type == "cuda":
            return self._prefetched(on_host)
        return (batch.to(self.device) for batch in on_host)

    def batch_size(
        self, work: str, pixels: "Pixels", block: Block, trial: Callable[[], int]
    ) -> int:
        """On a GPU, the power of two that takes up to half of its free memory.

        `trial` does the same `work` for a few images, and returns their number.
        """
        height, width = pixels.array().shape[2:]
        if self.device.type != "cuda":
            return default_batch_size(self.computes_on, height, width)
        if work not in self._appetites:
            before = torch.cuda.memory_allocated(self.device)
            torch.cuda.reset_peak_memory_stats(self.device)
            images = trial()
            peak = torch.cuda.max_memory_allocated(self.device)
            self._appetites[work] = max(1, (peak - before) // images)
        self._hold(pixels, block)
        fitting = self._free() // 2 // self._appetites[work]
        size = min(fitting, _MOST_IMAGES, _MOST_PIXELS // (height * width))
        return 1 << (max(1, size).bit_length() - 1)

    def with_room(self, action: Callable[[], _T]) -> _T:
        """If memory runs out, the images that are held give way, and it is tried once more."""
        try:
            return action()
        except Exception as error:
            if not (out_of_memory(error) and self._resident):
                raise
        # Outside the handler, where the traceback no longer holds the failed work.
        self._resident.clear()
        self._room = 0
        self._empty_cache()
        return action()

    def moved(self, what: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        try:
            return self.with_room(lambda: {k: one.to(self.device) for k, one in tensors.items()})
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
        size = sum(one.nbytes for one in tensors.values()) >> 20
        raise MeasurementError(f"`{self.device}` has no room for {what} ({size:,} MiB). {_WAY_OUT}")

    def within_memory(self, work: str, size: int, carry_on: Callable[[int], None]) -> None:
        """Call `carry_on` with a batch size, halved whenever memory runs out.

        The size that held is remembered for the same `work`, until much more memory is free.
        """
        ceiling, free = self._ceilings.get(work, (size, 0))
        if size > ceiling and self._free() <= 1.5 * free:
            size = ceiling
        while True:
            try:
                return self.with_room(partial(carry_on, size))
            except Exception as error:
                if not out_of_memory(error):
                    raise
            self._empty_cache()
            if not (size := size // 2):
                self._ceilings.pop(work, None)
                raise MeasurementError(
                    f"`{self.computes_on}` ran out of memory on a single sample. {_WAY_OUT}"
                )
            self._ceilings[work] = size, self._free()

    def _free(self) -> int:
        try:
            return free_memory(self.device)
        except RuntimeError:
            # The work itself will fail with the cause.
            return 0

    def _empty_cache(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def _hold(self, pixels: "Pixels", block: Block) -> Tensor | None:
        if self._room and block.key and block.key not in self._resident:
            taken = sum(held.nbytes for held in self._resident.values())
            if taken + pixels.array()[0].nbytes * len(block.rows) <= self._room:
                self._upload(pixels, block)
        return self._resident.get(block.key)

    def _upload(self, pixels: "Pixels", block: Block) -> None:
        first = read_rows(pixels, block.rows[:1])
        try:
            held = first.new_empty((len(block.rows), *first.shape[1:]), device=self.device)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            self._room = 0
            return
        # In pieces, so that the host never holds the block whole.
        step = max(1, 2**26 // first.nbytes)
        for at in range(0, len(block.rows), step):
            held[at : at + step].copy_(read_rows(pixels, block.rows[at : at + step]))
        self._resident[block.key] = held

    def _prefetched(self, on_host: Iterator[Tensor]) -> Iterator[Tensor]:
        """Copy each batch from pinned memory, on a second stream, while the one before it runs."""
        copying = torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]
        computing = torch.cuda.current_stream(self.device)

        def send() -> Tensor | None:
            if (batch := next(on_host, None)) is None:
                return None
            with torch.cuda.stream(copying):
                return batch.pin_memory().to(self.device, non_blocking=True)

        ahead = send()
        while ahead is not None:
            computing.wait_stream(copying)
            ahead.record_stream(computing)
            ready, ahead = ahead, send()
            yield ready


def read_rows(pixels: "Pixels", rows: NDArray[np.intp]) -> Tensor:
    # Mapped afresh each time, or every page read would stay in the memory of the process.
    return torch.from_numpy(np.asarray(pixels.array()[rows]))


class Collector:
    """Gathers a block's results on the device, to be fetched in one transfer."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._values: Tensor | None = None

    def add(self, at: int, values: Tensor) -> None:
        if self._values is None:
            self._values = values.new_empty((self._samples, *values.shape[1:]))
        self._values[at : at + len(values)] = values.detach()

    @property
    def values(self) -> Tensor:
        assert self._values is not None
        return self._values
