"""`bundle.json`: the facts of the run, and which file holds each thing that a user named."""

from dataclasses import dataclass, field
from pathlib import Path

from safety_case.assessment.records import EarlierRun, RunFacts
from safety_case.bundle.format import layout, strict_json
from safety_case.bundle.format.strict_json import Json
from safety_case.bundle.records import FORMAT, Bundle, Change, Environment
from safety_case.errors import BundleError
from safety_case.scoring.records import Evidence
from safety_case.version import __version__


@dataclass(frozen=True)
class Thumbnail:
    dataset: str
    index: int
    file: str


@dataclass(frozen=True, eq=False)
class Index:
    format: int
    run: str
    case: str
    environment: Environment
    judged: EarlierRun
    """Repeats what later runs ask of this one, so that they need open nothing else."""
    facts: RunFacts
    changes: tuple[Change, ...] = ()
    presets: dict[str, str] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)
    thumbnails: tuple[Thumbnail, ...] = ()
    logo: tuple[str, str] | None = None


def index_of(bundle: Bundle) -> tuple[Index, dict[str, bytes]]:
    """The index, and the content of the files that it names."""
    files: dict[str, bytes] = {}

    def attach(folder: str, label: str, content: bytes) -> str:
        name = layout.attachment_name(folder, len(files) + 1, label)
        files[name] = content
        return name

    logo = bundle.logo
    index = Index(
        format=FORMAT,
        run=bundle.run,
        case=bundle.case.name,
        environment=bundle.environment,
        judged=judged(bundle),
        facts=bundle.facts,
        changes=bundle.changes,
        presets={
            name: attach("presets", f"{name}.yaml", content)
            for name, content in sorted(bundle.case.presets.items())
        },
        templates={
            name: attach("templates", name, content)
            for name, content in sorted(bundle.templates.items())
        },
        thumbnails=tuple(
            Thumbnail(dataset, row, attach("thumbnails", f"{dataset}-{row}.png", content))
            for (dataset, row), content in sorted(bundle.thumbnails.items())
        ),
        logo=(logo[0], attach("logo", *logo)) if logo else None,
    )
    return index, files


def judged(bundle: Bundle) -> EarlierRun:
    """What a later run needs to know of this one to notice a second try."""
    split, candidate = bundle.case.data.split, bundle.assessment.candidate
    # A run that measured nothing told nobody anything about the data.
    measured = any(found.value is not None for found in bundle.assessment.measurements)
    digests = data_digests(bundle.evidence, candidate.model if candidate else None)
    return EarlierRun(
        run=bundle.run,
        decision=bundle.assessment.decision,
        candidate=candidate,
        split_seed=split.seed if split else None,
        data_digests=digests if measured else {},
    )


def data_digests(evidence: Evidence, first: str | None = None) -> dict[str, str]:
    """By data set. Where models differ in one, all but the `first` go by `model/set`."""
    digests: dict[str, str] = {}
    for model in sorted(evidence.models, key=lambda name: name != first):
        for name, samples in evidence.models[model].sets.items():
            if digests.setdefault(name, samples.digest) != samples.digest:
                digests[f"{model}/{name}"] = samples.digest
    return digests


def read_document(folder: Path, name: str) -> dict[str, Json]:
    """A JSON file of the bundle that states its format."""
    data = strict_json.parse(layout.read_member(folder, name), str(folder / name))
    stated = data.get("format")
    if type(stated) is not int or stated < 1:
        raise BundleError(f"{folder / name}: states no `format`. It is damaged or was edited.")
    if stated > FORMAT:
        raise NewerFormatError(
            f"{folder}: this bundle has format {stated}, and safety-case {__version__} reads "
            f"formats up to {FORMAT}. Upgrade safety-case to open it."
        )
    return data


class NewerFormatError(BundleError):
    """Nothing can be said of such a bundle, not even that it is damaged."""
