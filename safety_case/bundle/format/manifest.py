"""The SHA-256 digest of every file of a bundle, in the form that `sha256sum --check` reads."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from safety_case.bundle.format import layout
from safety_case.errors import BundleError
from safety_case.files import file_digest, write_whole

_LINE = re.compile(r"([0-9a-f]{64})  (.+)")
_WINDOWS = " It has Windows line endings; if Git made them, mark bundles `-text` in .gitattributes."
_UNLISTED = (layout.MANIFEST, layout.SIGNATURE)


def write_manifest(folder: Path) -> None:
    digests = {}
    for name, plain in _entries(folder):
        if not plain or not layout.is_member_name(name):
            raise BundleError(f"{folder / name}: a bundle holds plain files with plain names only.")
        if name not in _UNLISTED:
            digests[name] = file_digest(folder / name)
    write_whole(folder / layout.MANIFEST, _listing(digests))


def read_manifest(folder: Path) -> dict[str, str]:
    """Digests by file name."""
    path = folder / layout.MANIFEST
    if folder.name.endswith(layout.UNFINISHED) or not os.path.lexists(path):
        raise BundleError(
            f"{folder}: is not sealed by a {layout.MANIFEST}, so its run did not finish or the "
            "file was removed. Run the gate again."
        )
    content = layout.read_member(folder, layout.MANIFEST)
    digests = {}
    for number, line in enumerate(content.decode("ascii", "replace").splitlines(), start=1):
        if not (match := _LINE.fullmatch(line)):
            raise BundleError(f"{path}:{number}: is not a SHA-256 digest and a file name.")
        if not layout.is_member_name(match[2]) or match[2] in _UNLISTED:
            raise BundleError(f"{path}:{number}: {match[2]!r} is not a path that it may list.")
        digests[match[2]] = match[1]
    # No digest covers the manifest itself, so it has exactly one form.
    if content != _listing(digests):
        hint = _WINDOWS if b"\r\n" in content else ""
        raise BundleError(f"{path}: was changed after the run.{hint}")
    return digests


def manifest_digest(folder: Path) -> str:
    """Stands for the whole bundle."""
    return file_digest(layout.member(folder, layout.MANIFEST))


def digest_problems(folder: Path) -> list[str]:
    """Every way in which the folder differs from its manifest."""
    try:
        listed = read_manifest(folder)
        present = dict(_entries(folder))
        problems = [
            f"{name} is missing."
            for name in sorted({*listed, *layout.REQUIRED})
            if name not in present
        ]
        for name, plain in sorted(present.items()):
            shown = name if name.isprintable() else repr(name)
            if not plain:
                problems.append(f"{shown} is a link or a special file, which no bundle holds.")
            elif name in listed:
                if file_digest(folder / name) != listed[name]:
                    problems.append(f"{name} was changed: its digest is not the manifest's.")
            elif name not in _UNLISTED:
                problems.append(f"{shown} was added: the manifest does not list it.")
    except BundleError as error:
        return [str(error)]
    except OSError as error:
        return [f"{error.filename or folder}: cannot be read: {error.strerror}."]
    return problems


def _listing(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def _entries(folder: Path) -> Iterator[tuple[str, bool]]:
    """Everything but folders, and whether it is a plain file. Links are never followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name, entry.is_file(follow_symlinks=False)
