import pytest

from tests.scoring.projects import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def series(tmp_path):
    """A project with three checkpoints, whose names do not sort as their epochs do."""
    return Project(tmp_path, epochs=(1, 2, 10))
