import pytest

from tests.report.bundles import bundle_of


@pytest.fixture(scope="session")
def small():
    """One checkpoint, supervisor and outlier set. Its decision is `release`."""
    return bundle_of()
