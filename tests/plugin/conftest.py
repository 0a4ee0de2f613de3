import pytest

from tests.projects import results_of


@pytest.fixture
def gate(pytester, no_report):
    """Runs pytest with the gate on, in this process."""
    # Imported first, as pytester unloads whatever a run imports, and NumPy cannot load twice.
    import scipy.optimize
    import scipy.stats  # noqa: F401

    import safety_case.plugin.session  # noqa: F401

    return lambda *arguments, **options: pytester.runpytest_inprocess(
        "--safety-requirements", *arguments, **options
    )


@pytest.fixture
def stored(pytester):
    return lambda name="case": results_of(pytester.path / "evidence", name)
