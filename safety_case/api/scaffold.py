"""Lays out a new project around a copy of the demo."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from safety_case.errors import InputError
from safety_case.files import write_whole
from safety_case.resources import shipped

STARTER = Path(__file__).resolve().parent.parent / "starter"
TOOL_FILE = "requirements/tool.txt"
# Stored under plain names, as packaging tools and Git give dot files a meaning of their own.
DESTINATIONS = {
    "github.yml": ".github/workflows/safety-case.yml",
    "gitlab.yml": ".gitlab-ci.yml",
    "supervisors.md": "supervisors/README.md",
    "templates.md": "templates/README.md",
    "evidence.gitignore": "evidence/.gitignore",
}


@dataclass(frozen=True)
class Scaffold:
    written: tuple[str, ...]
    kept: tuple[str, ...]
    """Files that were there already, and are never overwritten."""
    source_is_local: bool


def scaffold(folder: Path, *, templates: bool = False) -> Scaffold:
    source = _installed_from()
    written, kept = [], []
    for name, content in _files(source, templates):
        if (folder / name).exists():
            kept.append(name)
            continue
        try:
            write_whole(folder / name, content)
        except OSError as error:
            raise InputError(f"{folder / name}: cannot be written: {error.strerror}.") from error
        written.append(name)
    return Scaffold(tuple(written), tuple(kept), source is None or "file:" in source)


def _files(source: str | None, templates: bool) -> Iterator[tuple[str, bytes]]:
    examples = shipped("requirements")
    for path in (examples / "demo.yaml", *sorted((examples / "demo").rglob("*"))):
        relative = path.relative_to(examples)
        if path.is_file() and not any(part.startswith((".", "__")) for part in relative.parts):
            yield f"requirements/{relative.as_posix()}", path.read_bytes()
    requirement = f"safety-case @ {source or 'git+https://example.com/team/safety-case.git@main'}"
    yield TOOL_FILE, f"# Where CI installs the tool from.\n{requirement}\n".encode()
    for name, destination in DESTINATIONS.items():
        yield destination, (STARTER / name).read_bytes()
    yield "evidence/README.md", (shipped("evidence") / "README.md").read_bytes()
    for path in sorted(shipped("templates").rglob("*")) if templates else ():
        if path.is_file():
            yield (
                f"templates/{path.relative_to(shipped('templates')).as_posix()}",
                path.read_bytes(),
            )


def _installed_from() -> str | None:
    """The URL that pip recorded, pinned to the commit where it is a repository's."""
    try:
        record = json.loads(metadata.distribution("safety-case").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    return str(record["url"])
