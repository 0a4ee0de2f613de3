"""How long-running work tells a front end where it is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

Advance = Callable[[float], None]


class Progress(Protocol):
    def __call__(self, description: str, total: float | None) -> AbstractContextManager[Advance]:
        """Open one task. The value of the `with` takes the amount of work just finished."""


@contextmanager
def silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None
