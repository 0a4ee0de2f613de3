"""Pictures of the samples that a supervisor gets most wrong."""

from dataclasses import dataclass

from safety_case.assessment.records import Exhibit
from safety_case.bundle.records import Bundle
from safety_case.report.drawing.typeface import wrap
from safety_case.report.embedding import image_address
from safety_case.report.wording import chunks, joined, score

_PER_ROW = 8
_TITLES = {
    "accepted_outlier": "Outliers accepted most confidently",
    "rejected_inlier": "Inliers rejected most firmly",
    "missed_by_all": "Accepted by every supervisor",
}


@dataclass(frozen=True)
class Thumbnail:
    picture: str
    sample: str
    score: str
    classes: str


@dataclass(frozen=True)
class GalleryStrip:
    title: str
    dataset: str
    rows: tuple[tuple[Thumbnail, ...], ...]


def gallery(bundle: Bundle, *kinds: str) -> tuple[GalleryStrip, ...]:
    if not bundle.case.report.gallery:
        return ()
    candidate = bundle.assessment.candidate
    threshold = candidate.threshold if candidate else None
    strips: dict[tuple[str, str], list[Thumbnail]] = {}
    for kind in kinds:
        for exhibit in bundle.assessment.exhibits:
            content = bundle.thumbnails.get((exhibit.dataset, exhibit.index))
            if exhibit.kind == kind and content and (picture := image_address(content)):
                strips.setdefault((kind, exhibit.dataset), []).append(
                    _thumbnail(exhibit, picture, threshold)
                )
    return tuple(
        GalleryStrip(_TITLES[kind], dataset, chunks(thumbnails, _PER_ROW))
        for (kind, dataset), thumbnails in strips.items()
    )


def _thumbnail(exhibit: Exhibit, picture: str, threshold: float | None) -> Thumbnail:
    classes = f"read as {_named(exhibit.prediction)}" if exhibit.prediction else ""
    if exhibit.kind == "rejected_inlier" and exhibit.label:
        classes = joined(f"is {_named(exhibit.label)}", classes, by="\n")
    # The end of a path tells files apart.
    fits = len(wrap(exhibit.sample, 20, 5.8)) <= 2
    sample = exhibit.sample if fits else f"…{exhibit.sample[-27:]}"
    sample = f"sample {sample}" if sample.isdecimal() else sample
    return Thumbnail(picture, sample, score(exhibit.score, limit=threshold), classes)


def _named(label: str) -> str:
    return f"class {label}" if label.isdecimal() else label
