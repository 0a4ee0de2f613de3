"""The `data` section: where samples come from and how they are split."""

from typing import Any, Literal

from pydantic import Field

from safety_case.case.base import Number, PathText, Section, Text, Whole


class Source(Section):
    """One data set. With a score table it may hold only `role` and `covers`."""

    path: PathText | None = None
    torchvision: Text | None = None
    generator: Text | None = None
    factory: Text | None = None
    corruption: Text | None = None
    severity: Whole | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    split: Text | None = None
    count: Whole | None = None
    seed: Whole = 0
    limit: Whole | None = None
    annotations: PathText | None = None
    label: Text | None = None
    group: Text | None = None
    covers: tuple[Text, ...] = ()
    role: Literal["verify", "tune"] | None = None

    @property
    def has_images(self) -> bool:
        return any((self.path, self.torchvision, self.generator, self.factory, self.corruption))


class Split(Section):
    tune: Number = 0.1
    calibrate: Number = 0.1
    seed: Whole = 0


class Data(Section):
    train: Source | None = None
    in_distribution: Source | None = None
    ood: dict[str, Source] = Field(default_factory=dict)
    split: Split | None = Split()
    """`none` uses every sample for everything."""
    outlier_share: Number = 0.5
