"""Progress on the standard error stream: a bar in a terminal, occasional lines in a log."""

import datetime
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from safety_case.progress import Advance

SECONDS_BETWEEN_LINES = 20.0


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield _Lines(description, total).advance
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


class _Lines:
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.started = self.last_line = time.monotonic()

    def advance(self, amount: float) -> None:
        self.done += amount
        moment = time.monotonic()
        if moment - self.last_line < SECONDS_BETWEEN_LINES or not self.done:
            return
        self.last_line = moment
        state = f"{self.done:,.0f} done"
        if self.total:
            share = min(self.done / self.total, 1)
            left = datetime.timedelta(seconds=round((moment - self.started) * (1 / share - 1)))
            state = f"{share:.0%}, about {left} left"
        print(f"{self.description}: {state}", file=sys.stderr, flush=True)
