"""A data set as one model takes it: cut into the blocks that are batched, scored and cached."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL
from numpy.typing import NDArray

from safety_case.data import (
    CorruptedReader,
    FileReader,
    Picture,
    Pixels,
    Preparation,
    Reader,
    SampleSet,
    fingerprint,
    finish,
    fit,
    on_all_cores,
    reading,
)
from safety_case.errors import InputError
from safety_case.files import digest_of
from safety_case.tasks import Rows, Truth, copy_into

BLOCK_ROWS = 8192
"""Bounds what one block's outputs take in memory, and what a kill can cost."""
PROBE_IMAGES = 3
_LOGITS_OF_A_BLOCK, _VALUES_READ_AT_ONCE = 1 << 19, 1 << 21


@dataclass(frozen=True, eq=False)
class Block:
    """Some images of one part of one set.

    No batch spans two blocks. So even code that mixes the samples of a batch cannot carry
    anything from a verification sample to a parameter or a threshold.
    """

    dataset: str
    rows: Rows
    tune: bool
    key: str
    """A digest of the content, which does not change with the set's name or with other sets."""
    whole: Block | None = None
    """The block that this is only a part of. A part is never cached."""

    def part(self, picked: Rows | slice) -> Block:
        """Some of the block's images, picked by their positions in it."""
        return replace(self, rows=self.rows[picked], whole=self.whole or self)

    def sample(self, size: int) -> Block:
        """A random part, another each time."""
        return self.part(np.sort(np.random.default_rng().permutation(len(self.rows))[:size]))

    def positions(self, rows: Rows) -> Rows:
        """Where these images stand in the whole block."""
        return np.searchsorted((self.whole or self).rows, rows)


@dataclass(frozen=True, eq=False)
class Streamed:
    """Images that are decoded and prepared anew whenever they are read."""

    reader: Reader
    rows: Rows
    """The reader's row of each image."""
    preparation: Preparation
    images: SampleSet

    @property
    def digest(self) -> str:
        steps = self.preparation.spec.model_dump(exclude={"mean", "std"})
        return digest_of(self.images.digest, steps, PIL.__version__)

    def read(self, rows: Rows) -> Iterator[NDArray[Any]]:
        """Decodes and prepares these images. Raises if one has changed since its survey."""
        spec, prints = self.preparation.spec, self.images.fingerprints

        def fitted(row: int, load: Callable[[], Picture]) -> Picture:
            picture = load()
            if prints is not None and fingerprint(picture) != prints[row].tobytes():
                raise InputError(f"`{self.images.names[row]}` changed during the run. Run again.")
            return fit(picture, spec)

        loads = zip(rows.tolist(), self.reader.deferred(self.rows[rows]), strict=True)
        with reading():
            for picture in on_all_cores(partial(fitted, *each) for each in loads):
                yield finish(picture, spec, self.preparation.transform)

    def copied_to(self, folder: Path) -> Streamed:
        """A copy that reads no file outside `folder`. The files stay encoded, and so small."""
        reader = self.reader
        files = reader.sources if isinstance(reader, CorruptedReader) else reader
        assert isinstance(files, FileReader)
        paths = list(files.paths)
        for row in self.rows.tolist():
            paths[row] = str(copy_into(folder, Path(paths[row])))
        copies = replace(files, paths=paths)
        if isinstance(reader, CorruptedReader):
            return replace(self, reader=replace(reader, sources=copies))
        return replace(self, reader=copies)


@dataclass(frozen=True, eq=False)
class Feed:
    """One data set with its labels and its prepared images. A table of logits has no images."""

    truth: Truth
    blocks: tuple[Block, ...]
    pixels: Pixels | Streamed | None = None
    sizes: NDArray[Any] | None = None
    """The height and width of each image in its source."""

    @classmethod
    def of(
        cls,
        truth: Truth,
        pixels: Pixels | Streamed | None = None,
        sizes: NDArray[Any] | None = None,
        *,
        width: int = 1,
    ) -> Self:
        """Cuts the set into blocks of at most `BLOCK_ROWS` images, each within one part.

        The blocks of a table are smaller if it has a large `width`, its number of logits.
        """
        step = min(BLOCK_ROWS, math.ceil(_LOGITS_OF_A_BLOCK / width))
        images, blocks = truth.samples.images, []
        content = digest_of(pixels and pixels.digest, truth.digest).encode()
        # A bit for each part, since under `split: none` an image is in several.
        parts = images.tune + 2 * images.calibrate + 4 * images.verify
        for part in np.unique(parts):
            rows = np.flatnonzero(parts == part)
            for piece in np.split(rows, range(step, len(rows), step)):
                key = hashlib.sha256(content + piece.astype("<i8").tobytes()).hexdigest()
                blocks.append(Block(images.name, piece, bool(part & 1), key))
        return cls(truth, tuple(blocks), pixels, sizes)

    @property
    def samples(self) -> SampleSet:
        return self.truth.samples

    @property
    def tuning(self) -> tuple[Block, ...]:
        """The blocks of the part that tunes."""
        return tuple(block for block in self.blocks if block.tune)

    @property
    def probe(self) -> Block:
        """A few images to try a network on. They verify only where the set has no others."""
        images = self.samples.images
        order = np.argsort(images.verify * 2 + ~images.tune, kind="stable")
        return Block(images.name, np.sort(order[:PROBE_IMAGES]), False, "")

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        """The channels, height and width of its prepared images, unless each keeps its own."""
        if isinstance(self.pixels, Streamed):
            spec = self.pixels.preparation.spec
            return spec.size and (spec.channels, *spec.size)
        return self.pixels.array().shape[1:] if self.pixels else None

    def batches(self, rows: Rows, size: int) -> Iterator[NDArray[Any]]:
        """Those images as N x C x H x W. A batch ends early where the next has another shape."""
        if isinstance(self.pixels, Streamed):
            for _, alike in itertools.groupby(self.pixels.read(rows), lambda x: (x.shape, x.dtype)):
                while batch := list(itertools.islice(alike, size)):
                    yield np.stack(batch)
            return
        assert self.pixels is not None
        step = size * max(_VALUES_READ_AT_ONCE // (size * math.prod(self.shape or ())), 1)
        for start in range(0, len(rows), step):
            # Mapped afresh each time, or every page read would stay in the memory of the process.
            read = np.asarray(self.pixels.array()[rows[start : start + step]])
            yield from (read[at : at + size] for at in range(0, len(read), size))

    def copied_to(self, folder: Path) -> Feed:
        """A copy that needs no original file, for a worker that sees only the cache."""
        pixels = self.pixels.copied_to(folder) if isinstance(self.pixels, Streamed) else self.pixels
        return replace(self, truth=self.truth.copied_to(folder), pixels=pixels)
