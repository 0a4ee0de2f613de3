"""The errors that a user can mend. Each names the place, the cause and the way out."""

import difflib
from collections.abc import Iterable


class SafetyCaseError(Exception):
    """Shown as its message alone, without a traceback."""


class CaseError(SafetyCaseError):
    """The case file cannot be used. Holds every problem found, each as `file:line: cause`."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class InputError(SafetyCaseError):
    """Something that the case points to cannot be used: data, a table, a checkpoint or code."""


class MeasurementError(SafetyCaseError):
    """A score or a metric cannot be computed. The checks that need it get the verdict `error`."""


class BundleError(SafetyCaseError):
    """An evidence bundle cannot be written, read or trusted."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name, with its leading space."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f" Did you mean `{by_folded[nearest[0]]}`?"
    if 0 < len(by_folded) <= 24:
        return " Choose from " + ", ".join(f"`{option}`" for option in by_folded.values()) + "."
    return ""
