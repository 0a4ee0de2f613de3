"""What a run was made with."""

import datetime
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from safety_case.bundle.records import Environment
from safety_case.case.records import Case
from safety_case.version import __version__, tool_digest

# Beside what the tool requires: what it serves without needing it.
_OPTIONAL = ("distributed", "libmr", "pycocotools", "pytorch-ood", "timm", "transformers")
_FOR_ONNX = ("onnx", "onnxruntime", "onnxruntime-gpu", "onnxscript")


def capture(case: Case, *, command: str, started: datetime.datetime) -> Environment:
    """Imports none of the packages, and records no host name, user or environment variable."""
    folder = case.file.resolve().parent
    commit = _git(folder, "rev-parse", "--verify", "HEAD")
    # Untracked files do not count, as the run's own output is among them.
    changed = _git(folder, "status", "--porcelain", "--untracked-files=no") if commit else None
    tracked = _git(folder, "ls-files", "--", case.file.name) if commit else None
    return Environment(
        started=started.astimezone(datetime.UTC),
        tool_version=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        packages=installed_versions(),
        command=command,
        commit=commit,
        uncommitted_changes=None if changed is None else bool(changed) or not tracked,
        tool_digest=tool_digest(),
    )


def installed_versions() -> dict[str, str]:
    versions, required = {}, []
    with suppress(metadata.PackageNotFoundError):
        required = [line for line in metadata.requires("safety-case") or () if "extra" not in line]
    for name in (re.split(r"[^\w.-]", line)[0] for line in (*required, *_OPTIONAL, *_FOR_ONNX)):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "--literal-pathspecs", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=20,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
