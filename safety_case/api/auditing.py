"""Works on stored bundles. Nothing here imports torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from safety_case.api.results import Results
from safety_case.api.run_case import PathLike
from safety_case.bundle.diff.changes import diff_bundles
from safety_case.bundle.format import layout
from safety_case.bundle.reading import read_bundle
from safety_case.bundle.records import Change
from safety_case.bundle.verify.verification import Verification, verify_bundle
from safety_case.errors import BundleError, InputError

if TYPE_CHECKING:
    from safety_case.report.rendering import Rendered


def open_bundle(bundle: PathLike) -> Results:
    """The results of an earlier run. Its digests are checked; `verify` also recomputes it."""
    folder = layout.locate(Path(bundle))
    return Results(read_bundle(folder), folder)


def verify(
    bundle: PathLike,
    *,
    key: PathLike | None = None,
    weights: PathLike | None = None,
    require_release: bool = False,
) -> Verification:
    """What `safety-case verify` does."""
    return verify_bundle(
        Path(bundle),
        key=None if key is None else Path(key),
        weights=None if weights is None else Path(weights),
        require_release=require_release,
    )


def diff(old: PathLike, new: PathLike) -> tuple[Change, ...]:
    """What `safety-case diff` shows."""
    return diff_bundles(read_bundle(Path(old)), read_bundle(Path(new)))


def render_again(bundle: Path, output: Path, templates: Path | None) -> "Rendered":
    stored = read_bundle(bundle)
    resolved = output.resolve()
    if any((folder / layout.MANIFEST).exists() for folder in (resolved, *resolved.parents)):
        raise BundleError(f"{output}: is in a sealed bundle, which is never altered. Name another.")
    if templates is not None and not templates.is_dir():
        raise InputError(f"{templates}: there is no such folder of templates.")
    from safety_case.report.rendering import render

    return render(stored, output, templates=templates)
