"""Opens a stored bundle. Nothing in it is run, and nothing outside it is read."""

from pathlib import Path, PureWindowsPath

from safety_case.assessment.records import Argument, Assessment
from safety_case.bundle.format import layout, strict_json
from safety_case.bundle.format.arrays import load_evidence
from safety_case.bundle.format.index import Index, NewerFormatError, read_document
from safety_case.bundle.format.manifest import digest_problems
from safety_case.bundle.records import Bundle
from safety_case.case.loading import parse_case
from safety_case.case.records import Case
from safety_case.errors import BundleError, CaseError
from safety_case.scoring.records import Evidence


def read_bundle(folder: Path, *, sealed: bool = True) -> Bundle:
    """With `sealed`, the files are first held to the manifest. Verdicts are not recomputed."""
    folder = layout.locate(folder)
    if sealed and (problems := seal_problems(folder)):
        raise BundleError("\n  ".join([f"{folder}: is not as its run left it:", *problems]))
    place = str(folder / layout.INDEX)
    index = strict_json.decode(
        Index,
        read_document(folder, layout.INDEX),
        place,
        {Evidence: lambda _: load_evidence(folder / layout.BASELINE)},
    )
    for name in [*index.templates, *(index.logo or ())]:
        # Whoever renders the bundle may write a file under this name.
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise BundleError(f"{place}: the name {name!r} leads out of its folder.")

    def content(name: str) -> bytes:
        return layout.read_member(folder, name)

    results, argument = (read_document(folder, name) for name in (layout.RESULTS, layout.ARGUMENT))
    return Bundle(
        run=index.run,
        case=_stored_case(folder, index),
        evidence=load_evidence(folder),
        facts=index.facts,
        assessment=strict_json.decode(Assessment, results, str(folder / layout.RESULTS)),
        argument=strict_json.decode(Argument, argument, str(folder / layout.ARGUMENT)),
        environment=index.environment,
        changes=index.changes,
        thumbnails={(t.dataset, t.index): content(t.file) for t in index.thumbnails},
        templates={name: content(file) for name, file in index.templates.items()},
        logo=(index.logo[0], content(index.logo[1])) if index.logo else None,
    )


def seal_problems(folder: Path) -> list[str]:
    """A newer format may be sealed in another way, so it is refused and not called damaged."""
    problems = digest_problems(folder)
    try:
        read_document(folder, layout.INDEX)
    except NewerFormatError:
        raise
    except BundleError as error:
        return problems or [str(error)]
    return problems


def _stored_case(folder: Path, index: Index) -> Case:
    presets = {name: layout.read_member(folder, file) for name, file in index.presets.items()}
    try:
        return parse_case(layout.read_member(folder, layout.CASE), name=index.case, presets=presets)
    except CaseError as error:
        raise BundleError(f"{folder / layout.CASE}: cannot be read as a case:\n{error}") from error
