import pytest

from tests.supervisors.builders import Toy


@pytest.fixture
def toy():
    return Toy()
