import pytest

from tests.unearned.teams import Team


@pytest.fixture
def team(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    return Team(tmp_path)
