"""Progress on the standard error stream: a bar in a terminal, occasional lines in a log."""

import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TextIO, TypeVar

from safety_case.progress import Advance, reporting, silent, stage

if TYPE_CHECKING:
    from rich.live import Live

SECONDS_BETWEEN_LINES = 10.0
_SECONDS_TO_A_BAR = 1.0
_TICK = 0.2

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


@dataclass(eq=False)
class _Task:
    description: str
    total: float | None
    done: float = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, amount: float) -> None:
        self.done += amount

    def __str__(self) -> str:
        spent = time.monotonic() - self.started
        state = f"{_clock(spent)} so far"
        if self.total and 0 < (share := self.done / self.total) < 1:
            state = f"{share:.0%}, about {_clock(spent * (1 / share - 1))} left"
        elif self.done and not self.total:
            state = f"{self.done:,.0f} done"
        name = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in self.description)
        return f"{name}: {state}"


def _most_telling(tasks: list[_Task]) -> _Task:
    """The innermost that has lasted. One of many short steps says less than their count."""
    lasting = [task for task in tasks if time.monotonic() - task.started >= _SECONDS_TO_A_BAR]
    return (lasting or tasks)[-1]


def _clock(seconds: float) -> datetime.timedelta:
    return datetime.timedelta(seconds=round(min(seconds, 1e9)))


class Display:
    """Shows the innermost task from a thread of its own, so that work that hangs is named too."""

    def __init__(self, lines_to: TextIO | None = None) -> None:
        """With `lines_to`, that stream gets lines even if it is a terminal."""
        self._stream = lines_to
        self._tasks: list[_Task] = []
        self._lock = threading.Lock()
        self._watching = False
        self._bar: Live | None = None

    @contextmanager
    def __call__(self, description: str, total: float | None) -> Iterator[Advance]:
        self._tasks.append(task := _Task(description, total))
        if len(self._tasks) == 1:
            with self._lock:
                if not self._watching:
                    self._watching = True
                    threading.Thread(target=self._watch, name="progress", daemon=True).start()
        try:
            yield task.advance
        finally:
            self._tasks.remove(task)
            if not self._tasks:
                with self._lock:
                    if self._bar is not None:
                        self._bar.stop()
                    self._bar = None

    def _watch(self) -> None:
        said = 0.0
        while True:
            time.sleep(_TICK)
            with self._lock:
                if not (tasks := list(self._tasks)):
                    self._watching = False
                    return
                shown = _most_telling(tasks)
                quiet = time.monotonic() - max(said, tasks[0].started)
                # A stream that was closed must not cost the run anything.
                with suppress(OSError, ValueError):
                    if self._stream is None and quiet >= _SECONDS_TO_A_BAR and self._draw(shown):
                        continue
                    if quiet >= SECONDS_BETWEEN_LINES:
                        said = time.monotonic()
                        print(shown, file=self._stream or sys.stderr, flush=True)

    def _draw(self, task: _Task) -> bool:
        """False where there is no terminal."""
        if self._bar is None and not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            return False
        from rich import console, live, progress_bar, table, text

        if self._bar is None:
            own = console.Console(stderr=True)
            if not (own.is_interactive or own.is_jupyter):
                return False
            self._bar = live.Live(
                console=own,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.start()
        row = table.Table.grid(padding=(0, 1))
        bar = progress_bar.ProgressBar(task.total or None, task.done, width=24)
        row.add_row(bar, text.Text(str(task)))
        self._bar.update(row, refresh=True)
        return True


show_progress = Display()


def shown_as(description: str) -> Callable[[Callable[_Given, _Result]], Callable[_Given, _Result]]:
    """Makes a function one stage, which is shown unless it is called with `progress=False`."""

    def decorate(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
        @wraps(function)
        def showing(*args: _Given.args, **options: _Given.kwargs) -> _Result:
            listener = show_progress if options.get("progress", True) else silent
            with reporting(listener), stage(description):
                return function(*args, **options)

        return showing

    return decorate
