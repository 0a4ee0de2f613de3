"""`OUTPUT/<case>/latest`: a link to the run that started last, once sealed. Or else a copy."""

import datetime
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from safety_case.bundle.format import layout
from safety_case.errors import BundleError

_ATTEMPTS = 20


def withdraw_latest(runs: Path, started: datetime.datetime) -> None:
    """Call before anything of a run can fail. A rename works even on a full disk."""
    latest, previous = runs / layout.LATEST, runs / layout.PREVIOUS
    if not runs.is_dir():
        return
    with suppress(OSError):
        (runs / layout.STARTED).write_text(started.isoformat())
    try:
        if os.path.lexists(latest):
            _move_in(latest, previous)
    except OSError as error:
        if os.path.lexists(latest):
            raise BundleError(
                f"{latest}: cannot be moved out of the way of the new run: {error.strerror}. "
                "Choose another folder with `--safety-output=DIR`."
            ) from error


def mark_started(runs: Path, started: datetime.datetime) -> None:
    """For a case's first run, whose folder is made only once the case has proved usable."""
    with suppress(OSError):
        runs.mkdir(parents=True, exist_ok=True)
        (runs / layout.STARTED).touch()
        if (runs / layout.STARTED).read_text() < started.isoformat():
            withdraw_latest(runs, started)


def point_latest(run: Path, started: datetime.datetime) -> None:
    with suppress(OSError):
        if (run.parent / layout.STARTED).read_text() not in ("", started.isoformat()):
            return
    latest, scratch = run.with_name(layout.LATEST), _hidden(run.parent)
    try:
        try:
            scratch.symlink_to(run.name, target_is_directory=True)
        except (OSError, NotImplementedError):
            shutil.copytree(run, scratch, copy_function=shutil.copyfile)
        _move_in(scratch, latest)
        with suppress(OSError):
            _clear(latest.with_name(layout.PREVIOUS))
    except OSError as error:
        # A pipeline would take the earlier run for this one.
        with suppress(OSError):
            _clear(latest)
        raise BundleError(
            f"{latest}: cannot be made to lead to the new run: {error.strerror or error}. "
            f"The run itself is whole, in {run}."
        ) from error
    finally:
        _discard(scratch)


def original_of(copy: Path) -> Path | None:
    """The run beside a `latest` that is a copy of it."""
    with suppress(OSError):
        manifest = (copy / layout.MANIFEST).read_bytes()
        for other in sorted(copy.parent.glob(f"[!.]*/{layout.MANIFEST}"), reverse=True):
            if other.parent.name != layout.LATEST and other.read_bytes() == manifest:
                return other.parent
    return None


def _move_in(scratch: Path, latest: Path) -> None:
    # A link replaces a link in one step. A folder must first make way, and another run may
    # take the place in between.
    for _ in range(_ATTEMPTS):
        try:
            scratch.replace(latest)
        except OSError:
            with suppress(FileNotFoundError):
                _clear(latest)
        else:
            return
    scratch.replace(latest)


def _clear(latest: Path) -> None:
    aside = _hidden(latest.parent)
    latest.rename(aside)
    if aside.is_dir() and not aside.is_symlink() and original_of(aside) is None:
        # It may be the only copy of a run, as when CI restores `latest` alone.
        aside.rename(latest.with_name(f"former-latest-{uuid.uuid4().hex[:6]}"))
    else:
        _discard(aside)


def _hidden(runs: Path) -> Path:
    return runs / f".{layout.LATEST}-{uuid.uuid4().hex}"


def _discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        with suppress(OSError):
            path.unlink()
