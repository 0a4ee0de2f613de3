"""How long-running work tells a front end where it is.

Work opens a `stage`, at any depth. A front end chooses with `reporting` who hears of it.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Advance = Callable[[float], None]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Progress(Protocol):
    def __call__(self, description: str, total: float | None) -> AbstractContextManager[Advance]:
        """Open one task. The value of the `with` takes the amount of work just finished."""


@contextmanager
def silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_LISTENER: ContextVar[Progress] = ContextVar("progress", default=silent)


@contextmanager
def reporting(progress: Progress) -> Iterator[None]:
    token = _LISTENER.set(progress)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@contextmanager
def stage(description: str, total: float | None = None) -> Iterator[Advance]:
    """A `Progress` that reports to whoever listens. It can also decorate a function."""
    with _LISTENER.get()(description, total) as advance:
        yield advance


def each(
    description: str, work: Callable[[_Item], _Result], items: Collection[_Item]
) -> list[_Result]:
    """Does the work on every item, as one stage."""
    results = []
    with stage(description, len(items)) as advance:
        for item in items:
            results.append(work(item))
            advance(1)
    return results
