import pytest

import safety_case
from tests.projects import table_case


@pytest.fixture
def gate(tmp_path, monkeypatch, no_report):
    """Runs a case over a score table."""
    monkeypatch.chdir(tmp_path)

    def run(body, rows=None, **options):
        return safety_case.run(table_case(tmp_path, body, rows), progress=False, **options)

    return run
