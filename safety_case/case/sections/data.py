"""The `data` section: where samples come from and how they are split."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationInfo, field_validator

from safety_case.case.sections.where import Wanted, Where
from safety_case.limits import SizeLimit
from safety_case.metrics.observations import Weight
from safety_case.names import INLIERS, TRAIN
from safety_case.values import (
    AlsoTyped,
    Count,
    Many,
    Mistakes,
    Number,
    Section,
    Share,
    Text,
    Whole,
    as_typed,
    none_for,
    read_whole,
    whole_number,
)

MOST_PIXELS = SizeLimit.PIXELS.most
MOST_GENERATED = SizeLimit.GENERATED.most
MOST_CLASSES = SizeLimit.CLASSES.most

Generator = Literal["gaussian_noise", "uniform_noise", "fake_data"]
Corruption = Literal["fog", "glare", "low_light", "blur", "occlusion", "sensor_noise"]
ClassOrder = Literal["alphabetical", "natural", "numeric"]
ChannelOrder = Literal["first", "last"]
Seed = Annotated[Whole, Field(ge=0)]
Severity = Annotated[Whole, Field(ge=1, le=5)]
SetKind = Literal["train", "inlier", "outlier"]

MaskForm = Literal["cityscapes", "reduce_zero"]

_CITYSCAPES = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
"""The label id of each of the 19 classes that Cityscapes evaluates."""
_VOID = {"cityscapes": (*sorted({*range(34)} - {*_CITYSCAPES}), 255), "reduce_zero": (0, 255)}
_SELECTING = {"classes", "class_file", "class_order", "portion", "where", "seed", "limit"}
_OF_A_TABLE = {"group", "largest_group", "exclude"}
_DESCRIBING = {"annotations", "name_column", "unlisted", "label", *_OF_A_TABLE}
_OF_SCENES = ("masks", "mask_values", "ignore", "anomaly", "boxes")
_READ = _SELECTING | _DESCRIBING
_OPTIONS = {
    "corruption": {"severity", "seed", "limit"},
    "generator": {"count", "size", "seed", "limit"},
    "factory": _READ | {"args", "channel_order", "pixel_range"},
    "download": _READ | {"path", "split", "mirror"},
    "torchvision": _READ | {"path", "split", "args", "mirror", "pixel_range"},
    "path": _READ | {"split", "array", "channel_order", "pixel_range", *_OF_SCENES},
}
_OF_A_COPY = (
    *(_OPTIONS.keys() - {"path"}),
    *("seed", "limit", "covers", "role", "sheet", "pixel_range", "channel_order"),
)
"""The keys that a corrupted copy of the inliers does not take from them."""


def _both_sides(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value, value]


class Sheet(Section):
    """What an assessor asks about a data set. The report prints it, and adds the counts."""

    origin: Text | None = None
    """Who recorded the images, where, when and with what."""
    selection: Text | None = None
    """How these samples were picked from all that was recorded."""
    labelling: Text | None = None
    """Who labelled them, by which rules, and how that was checked."""
    licence: Text | None = None


class Source(Section):
    """One data set. With a score table it may hold only `role`, `covers`, `sheet`, `group`,
    `largest_group` and `exclude`."""

    path: Text | None = None
    """A folder of images, a `.npz`, `.npy` or `.mat` file, or CIFAR's batches. Beside `download`
    or `torchvision`, the folder that keeps the data."""
    download: Literal["cifar10", "cifar100", "svhn", "tiny_imagenet", "gtsrb"] | None = None
    """A public data set, fetched once and checked against its published checksum."""
    mirror: Text | None = None
    """The address of a folder that holds the same files as the publisher's server."""
    torchvision: Text | None = None
    """The name of a class in `torchvision.datasets`."""
    generator: Generator | None = None
    factory: Text | None = None
    """`file.py:callable` that returns a Dataset of (image, label), not normalised."""
    corruption: Corruption | None = None
    """Makes a corrupted copy of each `in_distribution` image."""
    severity: Severity = 3
    args: dict[str, Any] = Field(default_factory=dict)
    split: Text | None = None
    """Which of the source's own divisions to read, such as `train` or `test`."""
    count: Annotated[Whole, Field(ge=1, le=MOST_GENERATED)] | None = None
    size: Annotated[
        tuple[Count, Count] | None, BeforeValidator(_both_sides), AlsoTyped({"type": "integer"})
    ] = None
    """Height and width of generated images. By default, what each network takes."""
    seed: Seed = 0
    """Of a generator, a corruption or a `portion`."""
    array: Text | None = None
    """The array of a `.npz` file that holds the images, where its name is not a usual one."""
    channel_order: ChannelOrder | None = None
    """Where arrays have their channels, when the shape does not tell."""
    pixel_range: tuple[Number, Number] | None = None
    """The values that stand for black and white, such as `[0, 4095]` or `[-1, 1]`."""
    annotations: Text | None = None
    """A table with a row for each image, or a `.npy` file of labels."""
    name_column: Text | None = None
    """The column that names each row's image, where its heading is not a usual one."""
    unlisted: Literal["error", "skip"] = "error"
    """What becomes of an image that has no row in the annotations."""
    label: Text | None = None
    """The column that holds the class."""
    group: Many[Text] = ()
    """The column that ties dependent samples together, such as the frames of one track. Give
    several where the groups are numbered within another column. By default it is the coarsest
    that names a track, drive, patient or the like. `none` declares the samples independent."""
    largest_group: Count | None = None
    """The most samples that one group can have in operation, if that is more than any has here."""
    exclude: Many[Text] = ()
    """The names of samples that are taken out of the set."""
    where: dict[str, Wanted] = Field(default_factory=dict)
    """Keeps the samples with one of these values, or a number in this range, in each column."""
    classes: Annotated[
        tuple[Text, ...] | dict[str, Whole], AlsoTyped({"type": ["string", "number"]})
    ] = ()
    """Keeps these classes: a list in the order of the network's outputs, or each with the
    position of its output, as in `{goldfish: 1, school bus: 779}`."""
    class_file: Text | None = None
    """A text or JSON file that names all of the network's classes, in the order of its outputs."""
    class_order: ClassOrder | None = None
    """How to number the classes: sorted as torchvision does, as timm does, or by their value."""
    portion: tuple[Number, Number] | None = None
    """A stretch of 0..1: keeps that share of each class, in whole groups. `[0, 0.6]` and
    `[0.6, 1]` divide one source in two."""
    limit: Count | None = None
    """Keeps the first samples; in class folders, from each class in turn."""
    masks: Text | None = None
    """For segmentation: a folder of index or palette PNG files, matched to the images by name."""
    mask_values: Annotated[
        MaskForm | dict[str, Whole] | None,
        AlsoTyped({"type": "object", "additionalProperties": {"type": ["integer", "string"]}}),
    ] = None
    """The class of each value of the masks, as in `{0: 0, 255: 1}`. Or `cityscapes` for its
    `labelIds`, or `reduce_zero` where 0 is unlabelled and the classes count from 1."""
    ignore: Many[Seed] = ()
    """The values of the masks that count for nothing, as the files have them."""
    anomaly: Many[Seed] = ()
    """The values of the masks that mark unknown objects. Among the inliers, an alarm that
    touches one is no false rejection."""
    boxes: Text | None = None
    """For detection: a COCO JSON file, or a folder of YOLO text or Pascal VOC XML files."""
    covers: Many[Text] = ()
    """The triggering conditions that this set stands for."""
    role: Literal["verify", "tune"] | None = None
    """Gives all of an outlier set to one part."""
    sheet: Sheet | None = None

    @property
    def kind(self) -> str | None:
        """The key that says where the images come from."""
        return next((key for key in _OPTIONS if getattr(self, key) is not None), None)

    @property
    def ungrouped(self) -> bool:
        """Whether the case declares its samples independent."""
        return [name.casefold() for name in self.group] == ["none"]

    @property
    def group_columns(self) -> tuple[str, ...]:
        return () if self.ungrouped else self.group

    @property
    def not_classes(self) -> tuple[int, ...]:
        """The network's classes whose value in the masks is under `ignore` or `anomaly`."""
        labels = map(self.class_of, (*self.ignore, *self.anomaly))
        return tuple(label for label in labels if label is not None)

    @property
    def ignored(self) -> tuple[int, ...]:
        """The values of the masks that count for nothing: by `ignore`, or by `mask_values`."""
        void = _VOID[self.mask_values] if isinstance(self.mask_values, str) else ()
        return (*self.ignore, *(value for value in void if value not in self.anomaly))

    def class_of(self, value: int) -> int | None:
        """The class that a value of the masks stands for by `mask_values`, if it has one.

        A value that a mapping leaves out keeps its number, unless another value has that class.
        """
        if self.mask_values == "cityscapes":
            return _CITYSCAPES.index(value) if value in _CITYSCAPES else None
        if self.mask_values == "reduce_zero":
            return None if value in _VOID["reduce_zero"] else value - 1
        given = self.mask_values or {}
        return given.get(str(value), None if value in given.values() else value)

    @property
    def has_images(self) -> bool:
        return self.kind is not None

    @field_validator("classes", mode="before")
    @classmethod
    def _names_or_outputs(cls, given: Any) -> Any:
        typed = given if isinstance(given, list | tuple | dict) else [given]
        values = typed.values() if isinstance(typed, dict) else typed
        if not all(isinstance(one, int | float | str) and as_typed(one).strip() for one in values):
            raise ValueError("Give a list of classes, or their outputs, as in `{goldfish: 1}`.")
        if not isinstance(typed, dict):
            return tuple(map(as_typed, typed))
        outputs = {name: read_whole(as_typed(output)) for name, output in typed.items()}
        taken: dict[int, str] = {}
        for name, output in outputs.items():
            if not 0 <= output < MOST_CLASSES:
                raise ValueError(f"The output of `{name}` must be from 0 to {MOST_CLASSES - 1:,}.")
            if taken.setdefault(output, name) != name:
                raise ValueError(
                    f"`{taken[output]}` and `{name}` are both output {output}. Give each its own."
                )
        return outputs

    @field_validator("mask_values", mode="before")
    @classmethod
    def _classes_of_values(cls, given: Any, field: ValidationInfo) -> Any:
        if given is None or given in get_args(MaskForm):
            return given
        if not (isinstance(given, dict) and given):
            raise ValueError("Give `cityscapes`, `reduce_zero` or a mapping, as in `{255: 1}`.")
        classes = field.data.get("classes", ())
        named = classes if isinstance(classes, dict) else {x: at for at, x in enumerate(classes)}
        found: dict[str, int] = {}
        for typed, target in given.items():
            value, name = str(read_whole(as_typed(typed))), str(as_typed(target))
            label = named[name] if name in named and isinstance(target, str) else whole_number(name)
            if label is None or label < 0:
                raise ValueError(
                    f"`{name}` is neither a class's number nor a name under this set's `classes`. "
                    f"If {value} marks no class, list it under `ignore` instead."
                )
            if found.setdefault(value, label) != label:
                raise ValueError(f"The value {value} has two classes. Remove one.")
        return dict(sorted(found.items()))

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.portion and not 0 <= self.portion[0] < self.portion[1] <= 1:
            yield "portion", "`portion` must run upwards between 0 and 1, as in `[0, 0.6]`."
        if self.pixel_range and self.pixel_range[0] >= self.pixel_range[1]:
            yield "pixel_range", "`pixel_range` must run upwards, as in `[0, 255]`."
        foreign = list(self._foreign_keys())
        yield from foreign or self._contradictions()

    def _foreign_keys(self) -> Iterator[tuple[str, str]]:
        kind = self.kind
        allowed = {"covers", "role", "sheet"} | ({kind, *_OPTIONS[kind]} if kind else _OF_A_TABLE)
        for key in sorted(self.model_fields_set - allowed):
            if getattr(self, key) is None:
                continue
            if kind is None:
                owners = " or ".join(f"`{one}`" for one, keys in _OPTIONS.items() if key in keys)
                yield key, f"`{key}` needs a source of images beside it: {owners}."
            elif key in _OPTIONS:
                yield key, f"A data set has one source, not both `{kind}` and `{key}`. Remove one."
            else:
                yield key, f"`{key}` has no effect on a set from `{kind}`. Remove it."

    def _contradictions(self) -> Iterator[tuple[str, str]]:
        given = self.model_fields_set
        if self.generator and self.count is None:
            yield "generator", "Say how many images to generate, as in `count: 10000`."
        if self.size and self.size[0] * self.size[1] > MOST_PIXELS:
            yield "size", f"An image may have at most {MOST_PIXELS:,} pixels."
        if "seed" in given and not (self.generator or self.corruption or self.portion):
            yield "seed", "Nothing here is random: `seed` goes with `portion`. Remove it."
        if self.masks is None:
            for key in sorted(given & {"mask_values", "ignore", "anomaly"}):
                yield key, f"`{key}` needs `masks` beside it."
        if both := sorted({*self.ignore} & {*self.anomaly}):
            yield "anomaly", f"The value {both[0]} is under `ignore` too. Remove one of the two."
        mapped = self.mask_values if isinstance(self.mask_values, dict) else {}
        for key, values in (("ignore", self.ignore), ("anomaly", self.anomaly)):
            if both := [value for value in values if str(value) in mapped]:
                yield (
                    key,
                    f"{both[0]} is under `{key}`, but has a class by `mask_values`. Remove one.",
                )
        if self.annotations is None:
            for key in sorted(given & {"name_column", "unlisted"}):
                yield key, f"`{key}` needs `annotations` beside it."
        orders = [key for key in ("classes", "class_file", "class_order") if getattr(self, key)]
        for key in orders[1:]:
            yield key, f"`{orders[0]}` already gives the order. Remove one of the two."
        if self.mirror and not self.mirror.startswith(("https://", "http://")):
            yield "mirror", "It must start with `https://` or `http://`. For a folder, use `path`."


_Severities = Annotated[
    Annotated[Severity, Tag("(one)")] | Annotated[tuple[Severity, ...], Tag("(several)")],
    Discriminator(lambda given: "(several)" if isinstance(given, list | tuple) else "(one)"),
]


class ConditionSource(Source):
    """Inliers under a condition: a `corruption` of them, a part of them by `where`, or a labelled
    source of its own. With none of these, it is the score table's `dataset` of its name."""

    severity: _Severities = 3  # type: ignore[assignment]
    """A list gives a set for each, such as `fog_1` and `fog_2`."""

    @property
    def is_part(self) -> bool:
        """Whether it only selects among the inliers, and so has no samples of its own."""
        return bool(self.where) and not self.has_images

    def severities(self, name: str) -> dict[str, int]:
        """The sets that it stands for under this name, each with its severity."""
        if isinstance(self.severity, tuple):
            return {f"{name}_{grade}": grade for grade in sorted(self.severity)}
        return {name: self.severity}

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.generator:
            yield "generator", "Noise is no inlier. Put it under `ood`."
        if self.role == "tune":
            yield "role", "A condition never tunes. Remove `role`."
        if self.severity == ():
            yield "severity", "An empty list gives no set. Name a severity from 1 to 5."
        if not self.is_part:
            yield from super().mistakes()
            return
        for key in sorted(self.model_fields_set - {"where", "covers", "sheet"}):
            yield key, f"`{key}` has no effect on a part of the inliers. Give it to `{INLIERS}`."


class Split(Section):
    """The shares that tune and calibrate. The rest verifies."""

    tune: Share = 0.1
    calibrate: Share = 0.1
    seed: Seed = 0

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if round(self.tune + self.calibrate, 12) >= 1:
            cause = "`tune` and `calibrate` leave nothing to verify"
            yield "tune", f"{cause}. Together they must be below 1."


class Data(Section):
    train: Source | None = None
    """What the network learnt from. It fits supervisors."""
    in_distribution: Source | None = None
    conditions: dict[str, ConditionSource] = Field(default_factory=dict)
    """Inliers under which the function must still work, such as fog, by name."""
    ood: dict[str, Source] = Field(default_factory=dict)
    """The outlier sets, by name."""
    split: Annotated[Split | None, none_for("none"), AlsoTyped({"const": "none"})] = Split()
    """`none` uses every sample for everything."""
    outlier_share: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    """The share of outliers assumed in operation, for the coverage metrics."""
    weight: Weight = "sample"
    """What counts once in a figure. With `group`, a rate is the mean of the groups' rates."""

    @property
    def sources(self) -> dict[str, Source]:
        """The sets that have images, with the inliers before the copies that are made of them."""
        return {name: one for name, one in self._every.items() if one and one.has_images}

    def source(self, name: str) -> Source:
        """What the case says of a set, which for one in a table may be nothing."""
        return self._every.get(name) or Source()

    @property
    def _every(self) -> dict[str, Source | None]:
        return {TRAIN: self.train, INLIERS: self.in_distribution, **self.condition_sets, **self.ood}

    @property
    def condition_sets(self) -> dict[str, Source]:
        """The conditions, with one for each severity. A corrupted copy has the inliers' labels."""
        sets: dict[str, Source] = {}
        for name, condition in self.conditions.items():
            for key, severity in condition.severities(name).items():
                sets[key] = condition
                if condition.corruption:
                    own = {one: getattr(condition, one) for one in _OF_A_COPY}
                    inliers = self.in_distribution or Source()
                    sets[key] = inliers.model_copy(update=own | {"severity": severity})
        return sets

    def named_sets(self, names: Iterable[str]) -> tuple[str, ...]:
        """The sets that these names select. A condition stands for all of its severities."""
        each = (self.conditions[x].severities(x) if x in self.conditions else [x] for x in names)
        return tuple(dict.fromkeys(name for some in each for name in some))

    def part(self, name: str | None) -> Where:
        """What selects the condition of this name among the inliers. Empty for any other set."""
        condition = self.conditions.get(name or "")
        return condition.where if condition and condition.is_part else {}

    def sides(self, dataset: str | None) -> tuple[str, str | None]:
        """The sets that hold the inliers and the outliers of a check on this `dataset`."""
        if dataset is None or dataset == INLIERS or self.part(dataset):
            return INLIERS, None
        return (dataset, None) if self.kind_of(dataset) == "inlier" else (INLIERS, dataset)

    def kind_of(self, name: str) -> SetKind:
        """A set that the case does not declare is one of outliers, in a table."""
        if name == TRAIN:
            return "train"
        return "inlier" if name in (INLIERS, *self.named_sets(self.conditions)) else "outlier"

    def keys_of(self, name: str) -> tuple[str, ...]:
        """Where a set is declared in the case file."""
        for key, condition in self.conditions.items():
            if name in condition.severities(key):
                return "data", "conditions", key
        return ("data", name) if name in (TRAIN, INLIERS) else ("data", "ood", name)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        taken = {TRAIN, INLIERS, *self.ood}
        for key, condition in self.conditions.items():
            names = {key, *condition.severities(key)}
            if twice := sorted(names & taken):
                yield "conditions", f"`{twice[0]}` would name two sets. Rename the condition."
            taken |= names

    @field_validator(TRAIN, INLIERS)
    @classmethod
    def _not_outliers(cls, source: Source | None) -> Source | None:
        keys = [key for key in ("role", "corruption") if source and getattr(source, key)]
        if keys:
            raise Mistakes(
                {key: f"`{key}` is only for the sets under `ood` and `conditions`." for key in keys}
            )
        return source

    @field_validator("ood")
    @classmethod
    def _own_names(cls, sets: dict[str, Source]) -> dict[str, Source]:
        if taken := [name for name in sets if name in (TRAIN, INLIERS)]:
            raise Mistakes(
                {name: f"An outlier set cannot be named `{name}`. Rename it." for name in taken}
            )
        return sets
