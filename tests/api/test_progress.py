"""Whatever takes long is named on the standard error stream, even if it reports nothing."""

import io
import os
import pty
import sys
import threading

import pytest

import safety_case
from safety_case.api import terminal
from safety_case.case.loading import load_case
from safety_case.models.factory import build_model
from safety_case.progress import reporting, silent, stage
from tests.case.cases import text
from tests.projects import table_case


class Heard(io.StringIO):
    """Lets work hang until a line with these words has been written."""

    def __init__(self, words):
        super().__init__()
        self.words, self.event = words, threading.Event()

    def write(self, text):
        written = super().write(text)
        if self.words in self.getvalue():
            self.event.set()
        return written


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(terminal, "_SECONDS_TO_A_BAR", 0)


def test_a_stage_with_a_total_gives_its_share(monkeypatch):
    monkeypatch.setattr(sys, "stderr", heard := Heard("Reading \\x1b.csv: 25%, about"))
    with reporting(terminal.Display()), stage("Outer"), stage("Reading \x1b.csv", 8) as advance:
        advance(2)
        assert heard.event.wait(60)


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "w", encoding="utf-8") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with reporting(terminal.Display()), stage("[bold]Counting", 2) as advance:
            advance(1)
            shown = b""
            while b"[bold]Counting: 50%" not in shown:
                shown += screen.read(4096)
    assert b"\x1b[" in shown


def test_a_hanging_factory_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", heard := Heard("net.py:build"))
    (tmp_path / "net.py").write_text(
        "import sys, torch\ndef build():\n"
        "    assert sys.stderr.event.wait(60)\n    return torch.nn.Flatten()"
    )
    data = "{in_distribution: {path: a}, ood: {b: {path: b}}}"
    case = text(models="{m: {factory: 'net.py:build'}}", data=data, supervisors="baseline")
    (tmp_path / "case.yaml").write_text(case)
    with reporting(terminal.Display()):
        build_model(load_case(tmp_path / "case.yaml"), "m")
    assert "so far" in heard.getvalue()


def test_a_run_reports_its_stages_unless_told_not_to(tmp_path, monkeypatch):
    totals = {}
    monkeypatch.chdir(tmp_path)

    def listen(description, total):
        totals[description] = total
        return silent(description, total)

    monkeypatch.setattr(terminal, "show_progress", listen)
    case = table_case(tmp_path, "requirements: [{id: R, check: auroc >= 0.6}]")
    safety_case.explore(case, progress=False)
    assert not totals
    results = safety_case.run(case)
    assert totals["Reading case.csv"] == case.with_suffix(".csv").stat().st_size
    assert totals["Judging the checks"] == len(results.checks)
    assert "Rendering the report" in totals
