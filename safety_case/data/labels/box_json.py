"""Reads boxes from JSON: COCO's labels and results, and BDD100K's labels.

Such a file may hold millions of boxes. So its long lists stay text, and are parsed, checked and
packed into arrays a batch at a time. The forms of other tools are refused by name.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import msgspec
import numpy as np
from msgspec import Meta, Raw
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from safety_case.case import MOST_CLASSES
from safety_case.data.labels.label_files import (
    READABLE,
    BoxLabels,
    LabelledBox,
    LabelledImage,
    as_cells,
    box_table,
    image_key,
    turned,
)
from safety_case.errors import InputError, os_errors
from safety_case.files import file_digest, read_utf8
from safety_case.limits import SizeLimit

_T = TypeVar("_T")
_Class = Annotated[int, Field(ge=0, lt=MOST_CLASSES)]
_Length = Annotated[FiniteFloat, Field(ge=0)]
_FileName = Annotated[str, Field(pattern=r"[^./\\]")]
_LONG_LISTS = ("annotations", "frames")
_BATCH = 256

_OTHER_TOOLS = {
    "LabelMe": {"shapes", "imagePath"},
    "Label Studio": {"data", "annotations"},
    "Create ML": {"image", "annotations"},
    "Datumaro": {"items", "categories"},
    "Supervisely": {"objects", "size"},
    "Cityscapes": {"objects", "imgHeight"},
    "VIA": {"_via_img_metadata"},
    "OpenLABEL": {"openlabel"},
    "nuImages": {"sample_data_token"},
}
"""The keys by which a file, or the first entry of its list, is known."""
_ROAD_MARKINGS = ("lane", "drivable area", "area/")
"""BDD100K's first labels have these among the objects, as lines and polygons."""


class _Described(BaseModel, extra="allow"):
    """An entry whose further keys, and all under `attributes`, are attributes."""

    attributes: Any = None

    @property
    def cells(self) -> dict[str, str]:
        listed = self.attributes if isinstance(self.attributes, dict) else {}
        return as_cells((self.model_extra or {}) | listed)


class _CocoBox(BaseModel):
    """What COCO's annotations and its results have in common."""

    image_id: int | str
    category_id: _Class
    bbox: tuple[FiniteFloat, FiniteFloat, _Length, _Length]


class _Result(_CocoBox):
    score: float = Field(ge=0, le=1)
    file_name: str | None = None


class _PlainResult(msgspec.Struct, gc=False):
    """A `_Result` whose values all have their proper type, which is much quicker to read."""

    image_id: int | str
    category_id: Annotated[int, Meta(ge=0, lt=MOST_CLASSES)]
    bbox: tuple[float, float, Annotated[float, Meta(ge=0)], Annotated[float, Meta(ge=0)]]
    score: Annotated[float, Meta(ge=0, le=1)]
    file_name: str | None = None


class CocoResults(NamedTuple):
    """A COCO results file, with a row for each box in every array."""

    keys: list[tuple[str, str | None]]
    """Each distinct pair of `image_id` and `file_name`."""
    key_of: NDArray[np.int32]
    corners: NDArray[np.float64]
    labels: NDArray[np.int64]
    confidences: NDArray[np.float64]


class _Annotation(_CocoBox, _Described):
    id: Any = None
    segmentation: Any = None
    area: _Length | None = None
    iscrowd: bool = False


class _Image(_Described):
    id: int | str
    file_name: _FileName
    height: int | None = None
    width: int | None = None
    license: Any = None
    coco_url: Any = None
    flickr_url: Any = None


class _Category(BaseModel):
    id: _Class
    name: str | int


class _Video(BaseModel):
    id: int | str
    name: str | int | None = None
    file_name: str | None = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[Any]
    categories: list[_Category]
    videos: list[_Video] | None = None


class _Corners(BaseModel):
    x1: FiniteFloat
    y1: FiniteFloat
    x2: FiniteFloat
    y2: FiniteFloat


class _Label(_Described):
    id: int | str | None = None
    category: str
    box2d: _Corners | None = None


class _Size(BaseModel):
    height: int
    width: int


class _Frame(_Described):
    name: _FileName
    size: _Size | None = None
    labels: list[_Label] | None = None


def _read_json(path: Path) -> Any:
    """The content of a JSON file, in which each entry of a long list is still `Raw` text."""
    SizeLimit.BOX_JSON.check_file(path)
    with _parsing(path):
        content = _outline(read_utf8(path))
    keys = _keys_of(content)
    for tool, known_by in _OTHER_TOOLS.items():
        if known_by <= keys and "images" not in keys:
            raise InputError(f"{path}: has {tool}'s own format, which is not read. {READABLE}")
    return content


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: it is not JSON ({error}).") from None


def _outline(text: bytes) -> Any:
    try:
        content: Any = msgspec.json.decode(text, type=list[Raw] | dict[str, Raw])
    except msgspec.DecodeError:
        # Python's parser names the line of a fault, and needs to keep no object for that. If it
        # finds none, the file has the NaN or Infinity that Python writes, and is read whole.
        json.loads(text, object_hook=len)
        return json.loads(text)
    for key, part in content.items() if isinstance(content, dict) else ():
        if key in _LONG_LISTS and memoryview(part)[0] == ord("["):
            content[key] = msgspec.json.decode(part, type=list[Raw])
        else:
            content[key] = json.loads(bytes(part))
    return content


def _keys_of(content: Any) -> set[str]:
    first = content[0] if isinstance(content, list) and content else content
    if isinstance(first, Raw) and memoryview(first)[0] == ord("{"):
        first = msgspec.json.decode(first, type=dict[str, Raw])
    return set(first) if isinstance(first, dict) else set()


_adapter: Callable[..., TypeAdapter[Any]] = cache(TypeAdapter)


def _validated(
    path: Path, content: Any, form: type[_T], what: str, within: str = "", start: int = 0
) -> _T:
    """The content as `form`, or an error that names the first entry at fault.

    The content may be the entries from `start` on, of the list that is found under `within`.
    """
    try:
        return cast(_T, _adapter(form).validate_python(content))
    except ValidationError as error:
        first = error.errors()[0]
    steps = list(first["loc"])
    if start:
        steps[0] = start + int(steps[0])
    place = within + ".".join(map(str, steps)) or "the top"
    cause = first["msg"].lower().partition(" or instance of")[0]
    raise InputError(f"{path}: is no file of {what}: at `{place}`: {cause}.")


def _batches(
    path: Path, entries: Any, form: Any, what: str, within: str = "", plain: Any = None
) -> Iterator[list[Any]]:
    """The entries of a long list as `form`, or as `plain` in each batch where all fit that."""
    entries = _validated(path, entries, list, what) if not isinstance(entries, list) else entries
    for start in range(0, len(entries), _BATCH):
        batch = entries[start : start + _BATCH]
        if isinstance(batch[0], Raw):
            text = b"[" + b",".join(batch) + b"]"
            if plain:
                with suppress(ValueError, msgspec.DecodeError):
                    yield msgspec.json.decode(text, type=plain)
                    continue
            with _parsing(path):
                batch = json.loads(text)
        yield _validated(path, batch, form, what, within, start)


def read_coco_results(path: Path) -> CocoResults:
    """The boxes of a results file, in its order."""
    entries = _read_json(path)
    count, end = len(entries) if isinstance(entries, list) else 0, 0
    keys: dict[tuple[str, str | None], int] = {}
    key_of, corners = np.empty(count, np.int32), np.empty((count, 4))
    labels, confidences = np.empty(count, np.int64), np.empty(count)
    for batch in _batches(path, entries, list[_Result], "COCO results", plain=list[_PlainResult]):
        rows = slice(end, end + len(batch))
        key_of[rows] = [keys.setdefault((str(x.image_id), x.file_name), len(keys)) for x in batch]
        corners[rows].ravel()[:] = list(chain.from_iterable([one.bbox for one in batch]))
        labels[rows] = [one.category_id for one in batch]
        confidences[rows] = [one.score for one in batch]
        end = rows.stop
    corners[:, 2:] += corners[:, :2]
    return CocoResults(list(keys), key_of, corners, labels, confidences)


def read_json_labels(place: Path, files: Sequence[Path]) -> BoxLabels:
    """The labels in COCO's one file, or in BDD100K's, of which each video or image may have one.

    A run asks for them at several stages, so the last few are kept, by the files' digests.
    """
    digests = {}
    for path in files:
        SizeLimit.BOX_JSON.check_file(path)
        with os_errors(InputError, f"{path} cannot be read"):
            digests[path] = file_digest(path)
    return _json_labels(place, tuple(digests.items()))


@lru_cache(maxsize=8)
def _json_labels(place: Path, files: tuple[tuple[Path, str], ...]) -> BoxLabels:
    frames: list[tuple[str, LabelledImage]] = []
    for path, _ in files:
        content = _read_json(path)
        if "images" in _keys_of(content) or not _keys_of(content) & {"name", "frames"}:
            if len(files) > 1:
                raise InputError(f"{place}: holds several JSON files. Name one as `boxes`.")
            return _coco(path, _validated(path, content, _Coco, "COCO annotations"))
        for batch in _batches(path, _frames(path, content), list[_Frame], "BDD100K labels"):
            frames += _bdd(path, batch)
    _refuse_repeats(place, "images have the name", (key for key, _ in frames))
    return BoxLabels.by_name(place, dict(frames))


def _refuse_repeats(path: Path, what: str, values: Iterable[object]) -> None:
    if twice := [value for value, count in Counter(map(str, values)).items() if count > 1]:
        raise InputError(f"{path}: two {what} `{twice[0]}`. Give each its own.")


def _coco(path: Path, content: _Coco) -> BoxLabels:
    keys = [image_key(one.file_name) for one in content.images]
    _refuse_repeats(path, "images have the id", (one.id for one in content.images))
    _refuse_repeats(path, "images have the name", keys)
    videos = {str(one.id): one.name or one.file_name for one in content.videos or ()}
    images, no_boxes = [], box_table(())
    for image in content.images:
        cells = image.cells
        # A name is the same in other files, where an id may not be.
        if video := videos.get(cells.get("video_id", "")):
            cells["video_id"] = str(video)
        size = (image.height, image.width) if image.height and image.width else None
        images.append(LabelledImage(path, no_boxes, size, cells))
    rows = {str(image.id): row for row, image in enumerate(content.images)}
    names = {one.id: str(one.name) for one in content.categories}
    of: list[int] = []
    used: set[int] = set()

    def box(at: int, one: _Annotation) -> LabelledBox:
        row = rows.get(str(one.image_id))
        if row is None or one.category_id not in names:
            key = "image_id" if row is None else "category_id"
            raise InputError(
                f"{path}: annotation {at} has the `{key}` {getattr(one, key)}, which the file does "
                "not declare."
            )
        of.append(row)
        used.add(one.category_id)
        left, top, width, height = one.bbox
        corners, cells = (left, top, left + width, top + height), one.cells
        if (one.model_extra or {}).get("rotation"):
            raise InputError(
                f"{path}: annotation {at} has a `rotation`, which its `bbox` may or may not "
                "include. If the box is still to be turned, move the key under `attributes`, as "
                "CVAT has it. Otherwise rename it."
            )
        if "video_id" in images[row].attributes and "instance_id" in cells:
            cells.setdefault("track_id", cells["instance_id"])
        if "rotation" in cells:
            corners = turned(corners, cells, f"{path}: annotation {at}")
        return LabelledBox(names[one.category_id], corners, cells, one.area or 0, one.iscrowd)

    form, what = list[_Annotation], "COCO annotations"
    annotations = chain.from_iterable(
        _batches(path, content.annotations, form, what, "annotations.")
    )
    boxes = box_table(box(at, one) for at, one in enumerate(annotations))
    ends = np.bincount(np.array(of, np.intp), minlength=len(keys)).cumsum()
    each = np.split(boxes[np.argsort(of, kind="stable")], ends)
    taken = {one.name for one in content.categories if one.id in used}
    # Roboflow adds an unused parent category, which often has the name of its only child.
    categories = [one for one in content.categories if one.id in used or one.name not in taken]
    _refuse_repeats(path, "categories have the id", (one.id for one in categories))
    _refuse_repeats(path, "categories have the name", (one.name for one in categories))
    return BoxLabels(
        path,
        {key: replace(images[row], boxes=each[row]) for row, key in enumerate(keys)},
        {str(one.name): one.id for one in categories},
        {id_: keys[row] for id_, row in rows.items()},
    )


def _frames(path: Path, content: Any) -> Any:
    """The frames of a file in Scalabel's form, or of one of BDD100K's first files for one image."""
    frames = content.get("frames", [content]) if isinstance(content, dict) else content
    if "objects" in _keys_of(frames) and isinstance(content, dict):
        each = chain.from_iterable(_batches(path, frames, list[dict[str, Any]], "BDD100K labels"))
        return [content | frame | {"labels": frame.get("objects")} for frame in each]
    return frames


def _bdd(path: Path, frames: Iterable[_Frame]) -> Iterator[tuple[str, LabelledImage]]:
    """Each frame under its key. A box includes its last pixel, as BDD100K's own code has it."""
    for frame in frames:
        cells, boxes = frame.cells, []
        video = cells.get("videoName")
        if video and "index" in cells:
            cells.setdefault("frameIndex", cells.pop("index"))
        for label in frame.labels or ():
            if (box := label.box2d) is None:
                if label.category.startswith(_ROAD_MARKINGS):
                    continue
                raise InputError(
                    f"{path}: a `{label.category}` in `{frame.name}` has no `box2d`. Give the "
                    "labels for detection or for box tracking."
                )
            own = label.cells
            # Outside a video, an id only numbers the labels.
            if video and label.id is not None:
                own["track_id"] = f"{video}/{label.id}"
            crowd = "true" in (own.get("crowd"), own.get("ignored"))
            corners = box.x1, box.y1, box.x2 + 1, box.y2 + 1
            boxes.append(LabelledBox(label.category, corners, own, crowd=crowd))
        key = image_key(frame.name)
        size = (frame.size.height, frame.size.width) if frame.size else None
        image = LabelledImage(path, box_table(boxes), size, cells)
        yield f"{video}/{key}" if video and "/" not in key else key, image
