import pytest

import safety_case
from safety_case.bundle.reading import read_bundle
from tests.projects import table_case
from tests.report.bundles import bundle_of


@pytest.fixture(scope="session")
def small():
    """One checkpoint, supervisor and outlier set. Its decision is `release`."""
    return bundle_of()


@pytest.fixture
def gated(tmp_path, monkeypatch, no_report):
    """Runs a case over a score table, and reads its bundle back."""
    monkeypatch.chdir(tmp_path)

    def run(body, rows=None, **options):
        results = safety_case.run(table_case(tmp_path, body, rows), progress=False, **options)
        return read_bundle(results.bundle)

    return run
