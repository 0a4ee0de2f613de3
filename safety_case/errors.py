"""The errors that a user can mend. Each names the place, the cause and the way out."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SafetyCaseError(Exception):
    """The base of every error that a user can mend. Shown as its message, without a traceback.

    Example:
        >>> open_bundle("nowhere")
        Traceback (most recent call last):
        safety_case.errors.BundleError: nowhere: no such bundle...
    """


class CaseError(SafetyCaseError):
    """The case file cannot be used. `problems` holds every one found, each as `file:line: cause`.

    Example:
        >>> CaseError("case.yaml:3: unknown key `modles`.").problems
        ('case.yaml:3: unknown key `modles`.',)
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class InputError(SafetyCaseError):
    """Something that the case points to cannot be used: data, a table, a checkpoint or code."""


class MeasurementError(SafetyCaseError):
    """A score or a metric cannot be computed. The checks that need it get the verdict `error`.

    Example:
        >>> error = MeasurementError("it needs at least three classes")  # Raise it in `fit`.
    """


class BundleError(SafetyCaseError):
    """An evidence bundle cannot be written, read or trusted."""


@contextmanager
def os_errors(kind: type[SafetyCaseError], fault: str, way_out: str = "") -> Iterator[None]:
    """Raises `kind` in place of the system's error, as `FAULT: cause. WAY_OUT`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{fault}: {error.strerror or error}. {way_out}".rstrip()) from error


@contextmanager
def blaming(kind: type[SafetyCaseError], subject: str, way_out: str = "") -> Iterator[None]:
    """Runs others' code. What it raises becomes `kind`, unless it is one of our errors."""
    try:
        yield
    except SafetyCaseError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{subject} {type(error).__name__}: {error}"
        raise kind(f"{cause}. {way_out}" if way_out else cause) from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name, with its leading space."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f" Did you mean `{by_folded[nearest[0]]}`?"
    if 0 < len(by_folded) <= 24:
        return " Choose from " + ", ".join(f"`{option}`" for option in by_folded.values()) + "."
    return ""
