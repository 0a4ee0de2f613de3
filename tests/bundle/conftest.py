import os

import pytest

from tests.bundle.builders import BLOCKED, CONDITIONAL, make_bundle


@pytest.fixture(scope="session")
def released():
    return make_bundle()


@pytest.fixture(scope="session")
def blocked():
    return make_bundle(**BLOCKED)


@pytest.fixture(scope="session")
def conditional():
    return make_bundle(**CONDITIONAL)


@pytest.fixture(autouse=True)
def no_key_password(monkeypatch):
    monkeypatch.delenv("SAFETY_CASE_KEY_PASSWORD", raising=False)


@pytest.fixture
def no_symlinks(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)
