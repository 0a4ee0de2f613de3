import pytest

from tests.shipping.files import Shipper


@pytest.fixture
def team(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    return Shipper(tmp_path)
