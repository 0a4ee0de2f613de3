"""Seeded noise. Each image has its own stream, so it does not depend on how many there are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from safety_case.case.sections.data import Generator
from safety_case.data.images.pictures import Picture, to_bytes
from safety_case.data.sources.listing import Reader, Rows
from safety_case.files import digest_of


@dataclass(frozen=True)
class NoiseReader(Reader):
    generator: Generator
    seed: int
    shape: tuple[int, int, int]

    def digest(self, rows: Rows) -> str:
        return digest_of(self.generator, self.seed, self.shape, rows)

    def read(self, rows: Rows) -> Iterator[Picture]:
        for row in rows.tolist():
            random = stream(self.generator, self.seed, row)
            if self.generator == "uniform_noise":
                yield random.integers(0, 256, self.shape, dtype=np.uint8)
                continue
            normal = random.standard_normal(self.shape, dtype=np.float32)
            if self.generator == "gaussian_noise":
                yield to_bytes(normal + 0.5)
            else:
                # torchvision's FakeData casts to bytes without clipping, so its values wrap round.
                yield (normal * 255).astype(np.int32).astype(np.uint8)


def stream(*keys: str | int) -> np.random.Generator:
    return np.random.default_rng(int(digest_of(keys), 16))
