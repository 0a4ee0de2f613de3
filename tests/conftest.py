import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real images, weights and reference figures, which is kept outside the project."""
    folder = os.environ.get("SAFETY_CASE_TEST_DATA")
    if not folder:
        pytest.skip("SAFETY_CASE_TEST_DATA does not name a folder of test data")
    return Path(folder).resolve()
