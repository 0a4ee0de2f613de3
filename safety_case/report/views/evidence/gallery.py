"""Pictures of the samples that a supervisor gets most wrong."""

from dataclasses import dataclass

from safety_case.assessment.records import Candidate, Exhibit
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


class Thumbnail:
    def __init__(self, exhibit: Exhibit, picture: str, candidate: Candidate | None) -> None:
        self.picture = picture
        self.sample = sample_text(exhibit.sample)
        self.score = score(exhibit.score, limit=candidate.threshold if candidate else None)
        self.classes = f"read as {class_text(exhibit.prediction)}" if exhibit.prediction else ""
        if exhibit.kind == "rejected_inlier" and exhibit.label:
            self.classes = joined(f"is {class_text(exhibit.label)}", self.classes, by="\n")


@dataclass(frozen=True)
class GalleryStrip:
    title: str
    dataset: str
    rows: tuple[tuple[Thumbnail, ...], ...]


def gallery(bundle: Bundle, *kinds: str) -> tuple[GalleryStrip, ...]:
    if not bundle.case.report.gallery:
        return ()
    strips: dict[tuple[str, str], list[Thumbnail]] = {}
    for kind in kinds:
        for exhibit in bundle.assessment.exhibits:
            content = bundle.thumbnails.get((exhibit.dataset, exhibit.index))
            if exhibit.kind == kind and content and (picture := image_address(content)):
                thumbnail = Thumbnail(exhibit, picture, bundle.assessment.candidate)
                strips.setdefault((kind, exhibit.dataset), []).append(thumbnail)
    return tuple(
        GalleryStrip(_TITLES[kind], dataset, chunks(thumbnails, _PER_ROW))
        for (kind, dataset), thumbnails in strips.items()
    )


def sample_text(name: str) -> str:
    # The end of a path tells files apart.
    sample = name if len(wrap(name, 20, 5.8)) <= 2 else f"…{name[-27:]}"
    return f"sample {sample}" if sample.isdecimal() else sample


def class_text(label: str) -> str:
    return f"class {label}" if label.isdecimal() else label
