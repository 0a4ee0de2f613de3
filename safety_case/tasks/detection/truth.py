"""A set's labelled boxes, and the samples among them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case import Case
from safety_case.data import (
    BoxLabels,
    BoxTable,
    Mask,
    SampleSet,
    Scenes,
    Tallies,
    Unjudged,
    class_names,
    filled,
    list_images,
    margins,
    matched,
    object_columns,
    object_rows,
    read_boxes,
    texts,
)
from safety_case.errors import InputError, suggestion
from safety_case.files import digest_of
from safety_case.names import INLIERS, TRAIN, folded, natural_order, one_spelling, spelling
from safety_case.phrases import counted, quoted
from safety_case.tasks.detection.boxes import Detections, Objects, areas, check_detected, fitted
from safety_case.tasks.detection.view import KnownView, UnknownView
from safety_case.tasks.truth import Rows, Truth, numbered, places_in, samples_in, stated_classes


class Boxes(Truth):
    """The labelled boxes of one set. Each that counts is a sample.

    `a.png#2` is the second box that the labels list for `a.png`, whichever of the others count.
    """

    def __init__(self, case: Case, model: str, images: SampleSet, sizes: NDArray[Any]) -> None:
        source, spec = case.data.sources[images.name], case.models[model]
        self.least, self._input = spec.min_confidence, spec.input
        self.class_shift, self._from_file = spec.class_shift, bool(spec.detections)
        self.folder: list[str] = list_images(case.path(str(source.path))).names.tolist()
        """All images of the set's folder, whatever the case keeps of them."""
        labels, names = _read(case, images, self.folder), images.names.tolist()
        self.ids = labels.ids
        every, of, cut = fitted(labels, names, sizes)
        outliers = images.kind == "outlier"
        numbers, known = _class_numbers(case, images.name, labels, self._from_file, outliers)
        corners, region, crowd = every["corners"], every["region"], every["crowd"]
        own, as_known = (_numbered(every, one) for one in (numbers, known))
        whole = (own >= 0) & (corners[:, :2] < corners[:, 2:]).all(axis=1)
        self.objects = _with_regions(Objects(of, corners, own, crowd), whole, region, numbers)
        others = (as_known >= 0) & (own < 0) & ~crowd
        self._known = Objects(of, corners, as_known, crowd).take(others)
        """In an outlier set, the labelled objects that `classes` does not call unknown."""
        single, chosen = self.objects.single, whole & ~crowd
        unlisted = sum(name not in labels.images for name in names)
        counts = {
            "boxes cut at the image's edge": cut,
            "images without a label file": unlisted,
            "images without an object": len(names) - len(np.unique(single.images)),
            "boxes of classes that `classes` does not name": int(((own < 0) & ~region).sum()),
            "boxes without an area": int(((own >= 0) & ~whole).sum()),
            "crowd regions": int((whole & crowd).sum()),
            "regions marked `DontCare`": int(region.sum()),
        }
        unlabelled = len(names) - len(np.unique(of[~region])) if outliers else unlisted
        unusable = counts["boxes without an area"] + counts["crowd regions"]
        content = _digest(self.objects, len(names))
        self.digest = digest_of(content, _digest(self._known, len(names)), images.kind, self.least)
        on, places = of[chosen].tolist(), places_in(of)[chosen].tolist()
        stated = every["area"][chosen]

        def titles(image: int) -> list[list[str]]:
            listed = every["name"][slice(*np.searchsorted(of, [image, image + 1]).tolist())]
            each = zip(listed, map(labels.classes.get, listed), strict=True)
            return [[name] if number is None else [name, str(number)] for name, number in each]

        described = zip(on, places, every["attributes"][chosen], strict=True)
        samples = samples_in(
            Scenes(
                "detection", images, sizes.astype(np.int64), of[chosen], corners[chosen], counts
            ),
            labels.place,
            content,
            numbered({number: name for name, number in numbers.items()}),
            (own[chosen], np.where(stated > 0, stated, areas(single.corners))),
            (
                Unjudged("unlabelled_images", "image", unlabelled, len(images)),
                Unjudged("unusable_boxes", "object", unusable, len(single) + unusable),
            ),
            object_columns(images, source, object_rows(case, source), described, titles),
        )
        named = (f"{names[image]}#{place}" for image, place in zip(on, places, strict=True))
        self.samples = replace(samples, names=texts(named))

    def view(self, images: Rows, *found: NDArray[Any]) -> KnownView | UnknownView:
        of = np.full(len(found[0]), images[0], np.int64)
        return self.view_of(images, Detections(of, *found))

    def view_of(self, images: Rows, found: Detections) -> KnownView | UnknownView:
        """The view of any number of images, which ascend, and of all their boxes."""
        objects = self.objects.within(images)
        if self.samples.kind == "inlier":
            return KnownView(images, objects, found, self.least)
        return UnknownView(objects, found, self.least, self._known.within(images))

    def check_outputs(self, tallies: Tallies, source: str) -> None:
        """It goes by the pixels that boxes were given in. One on the padding is merely wrong."""
        if not tallies or not (scenes := self.samples.scenes):
            return
        of, corners = tallies["box_image"], tallies["box_corners"]
        sizes = scenes.sizes.astype(np.float64)
        if fed := self._input.size:
            parts = [filled(one, self._input) for one in scenes.sizes.tolist()]
            starts = np.array([margins(one, self._input) for one in parts])[of, ::-1]
            corners = corners * np.tile((parts / sizes)[of, ::-1], 2) + np.tile(starts, 2)
            sizes = np.full(sizes.shape, fed)
            source += ", in the pixels of its input"
        found = Detections(of, corners, tallies["box_label"], tallies["box_confidence"])
        # One network serves every set, so the inliers' boxes vouch for its scale. A file serves one
        # set, where weak boxes may be nearly all that shows a wrong scale.
        if not self._from_file:
            found = found.take(found.confidences >= self.least)
        check_detected(source, found, scenes.images.names, sizes)


def _read(case: Case, images: SampleSet, folder: Sequence[str]) -> BoxLabels:
    """A set's labels, with the name of each image in place of its key."""
    source = case.data.sources[images.name]
    # In an outlier set, a list of `classes` picks some and says nothing of their numbers.
    picks = images.kind == "outlier" and isinstance(source.classes, tuple) and source.classes
    stated = stated_classes(case, images.name)
    labels = read_boxes(case.path(str(source.boxes)), folder, {} if picks else stated)
    name_of = dict(zip(matched(folder, labels.images, labels.place), folder, strict=True))
    if absent := [key for key in labels.images if key not in name_of]:
        raise InputError(
            f"{labels.images[absent[0]].file}: there are labels for {counted(len(absent), 'image')}"
            f" that the folder lacks ({quoted(absent)}). Restore them, or remove their labels."
        )
    by_name = {name_of[key]: image for key, image in labels.images.items()}
    unlisted = [name for name in images.names.tolist() if name not in by_name]
    if unlisted and not labels.sparse:
        raise InputError(
            f"{labels.place}: does not list {counted(len(unlisted), 'image')} of the folder "
            f"({quoted(unlisted)}). Add them, with no objects if they have none, or `exclude` them."
        )
    ids = {id_: name_of[key] for id_, key in labels.ids.items()}
    labels = replace(labels, images=by_name, ids=ids)
    return _in_one_spelling(labels, [*stated.values(), *stated_classes(case, INLIERS).values()])


def _in_one_spelling(labels: BoxLabels, stated: Sequence[str]) -> BoxLabels:
    """Where classes have only names, all spellings of one are one: the case's, if it has one."""
    if any(number is not None for number in labels.classes.values()):
        return labels
    preferred = {spelling(name): name for name in reversed(stated)}
    spelt = {x: preferred.get(spelling(x), one) for x, one in one_spelling(labels.classes).items()}
    images = {}
    for name, image in labels.images.items():
        boxes = image.boxes.copy()
        boxes["name"] = [spelt.get(one, one) for one in boxes["name"]]
        images[name] = replace(image, boxes=boxes)
    return replace(labels, images=images, classes=dict.fromkeys(spelt.values()))


def _numbered(boxes: BoxTable, numbers: Mapping[str, int]) -> NDArray[np.int64]:
    """The number of each box's class. It is -1 for a region, and for a class that has none."""
    found = np.array([numbers.get(name, -1) for name in boxes["name"].tolist()], np.int64)
    return np.where(boxes["region"], -1, found)


def _with_regions(
    every: Objects, whole: Mask, regions: Mask, numbers: Mapping[str, int]
) -> Objects:
    """The `whole` boxes, and each region as a crowd of every class, since any box may lie on it."""
    copies = np.repeat(np.flatnonzero(regions), len(numbers))
    rows = np.append(np.flatnonzero(whole), copies)
    classes = np.tile(np.array([*numbers.values()], np.int64), regions.sum())
    labels = np.append(every.labels[whole], classes)
    objects = Objects(
        every.images[rows], every.corners[rows], labels, (every.crowd | regions)[rows]
    )
    return objects.take(np.argsort(objects.images, kind="stable"))


def _digest(objects: Objects, images: int) -> str:
    bounds = np.searchsorted(objects.images, np.arange(images + 1)).tolist()
    columns = [values.tolist() for values in (objects.corners, objects.labels, objects.crowd)]
    return digest_of([[one[start:end] for one in columns] for start, end in pairwise(bounds)])


def _class_numbers(
    case: Case, name: str, labels: BoxLabels, from_results: bool, outliers: bool
) -> tuple[dict[str, int], dict[str, int]]:
    """The label of each class that counts in a set, and of each class that the detector knows."""
    lender = INLIERS if outliers else name
    known = _known_numbers(case, lender, labels, from_results)
    # Another set's COCO file may give the known classes other ids than the detector does.
    if name != INLIERS and (case.data.sources[name].classes or not outliers):
        theirs = _known_numbers(case, lender, _inliers_labels(case, labels), from_results)
        if outliers:
            known = {title: at for title, at in known.items() if at not in theirs.values()}
        known |= theirs
    numbers = _unknown_numbers(case, name, labels) if outliers else known
    if labels.classes and not numbers and not stated_classes(case, INLIERS):
        raise InputError(
            f"{labels.place}: names its classes ({quoted(labels.classes)}), and the detector "
            "numbers them. Add `classes`, in the order of its labels."
        )
    _check_names(labels, stated_classes(case, name).values(), numbers)
    return numbers, known


def _inliers_labels(case: Case, otherwise: BoxLabels) -> BoxLabels:
    """The inliers' labels where they are one file, which may number the classes."""
    source = case.data.sources[INLIERS]
    if (path := case.path(str(source.boxes))).is_dir():
        return otherwise
    return read_boxes(path, (), None)


def _unknown_numbers(case: Case, name: str, labels: BoxLabels) -> dict[str, int]:
    """A label for each class of an outlier set that counts."""
    source = case.data.sources[name]
    for title in (title for title in source.classes if title not in labels.classes):
        hint = suggestion(title, labels.classes)
        raise InputError(f"{labels.place}: has no class `{title}`.{hint}")
    titles = sorted(source.classes or labels.classes, key=natural_order)
    return {title: number for number, title in enumerate(titles)}


def _known_numbers(case: Case, name: str, labels: BoxLabels, from_results: bool) -> dict[str, int]:
    """The label that the detector gives each known class of a set of inliers."""
    stated = stated_classes(case, name)
    own = {title: number for title, number in labels.classes.items() if number is not None}
    sources = map(case.data.source, (name, INLIERS, TRAIN))
    lender = next((one for one in sources if one.classes or one.class_file), None)
    if from_results and labels.ids and lender and not isinstance(lender.classes, dict):
        return {title: own[title] for title in stated.values() if title in own}
    return {title: number for number, title in stated.items()} or own


def _check_names(labels: BoxLabels, stated: Iterable[str], counting: Collection[str]) -> None:
    """A class under another name would drop out, and with it all that the detector misses of it."""
    used = {name for image in labels.images.values() for name in class_names(image.boxes)}
    place, left_out = labels.place, sorted(used - {*counting})
    spellings = {folded(name): name for name in counting}
    for name in (name for name in left_out if folded(name) in spellings):
        raise InputError(
            f"{place}: the boxes of `{name}` would be left out, since the case calls the class "
            f"`{spellings[folded(name)]}`. Spell it in one way."
        )
    if left_out and (absent := [name for name in stated if name not in labels.classes]):
        raise InputError(
            f"{place}: has no class {quoted(absent)}, and its boxes of {quoted(left_out)} would be "
            "left out. Use the labels' names, or give only the classes that they have, as in "
            "`classes: {car: 2}`."
        )
