import pytest

from tests.scenes.teams import Detecting, Segmenting


@pytest.fixture
def roads(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    return Segmenting(tmp_path)


@pytest.fixture
def boxes(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    return Detecting(tmp_path)
