"""Requirements given as `test:`."""

import subprocess
import sys

import pytest

import safety_case
from tests.projects import table_case

CHECKS = """
import sys
import threading
import unittest
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")

@pytest.fixture
def budget():
    return 5

def test_passes(safety_results):
    assert safety_results.value("auroc", "far") > 0.99
    assert len(safety_results.scores("near")) == 360

def test_fails(safety_results):
    assert safety_results.value("auroc", "near") > 0.99

def test_fixture(budget):
    assert budget == 5

@pytest.mark.parametrize("limit", [1, 2])
def test_each(limit):
    assert limit < 2

@pytest.mark.parametrize("limit", [1, 2])
def test_both(limit):
    assert limit < 3

@pytest.mark.parametrize("limit", [])
def test_empty(limit):
    pass

def test_raises():
    raise OSError("no camera")

def test_exits():
    sys.exit(0)

def test_skips():
    pytest.skip("no target")

@pytest.mark.xfail
def test_expected_to_fail():
    assert False

def test_returns():
    return False

@pytest.fixture
def leaky():
    yield
    raise OSError("teardown")

def test_bad_teardown(leaky):
    pass

async def test_async():
    assert False

def test_in_a_thread():
    thread = threading.Thread(target=lambda: exec("assert False"))
    thread.start()
    thread.join()

class Classic(unittest.TestCase):
    def test_passes(self):
        self.assertTrue(True)

    def test_returns(self):
        return False

    async def test_async(self):
        assert False

class TestGroup:
    def test_inside(self):
        assert True
"""


def write(pytester, name, extra=""):
    pytester.makepyfile(checks=CHECKS)
    return table_case(
        pytester.path,
        f"requirements:\n  - {{id: T, test: 'checks.py::{name}'{extra}}}\n"
        "  - {id: A, check: auroc >= 0.6}\n",
    )


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [
        ("test_passes", "pass", 0),
        ("test_fixture", "pass", 0),
        ("test_both", "pass", 0),
        ("TestGroup::test_inside", "pass", 0),
        ("test_fails", "fail", 1),
        ("test_each", "fail", 1),
        ("test_expected_to_fail", "fail", 1),
        ("test_in_a_thread", "fail", 1),
        ("Classic::test_passes", "pass", 0),
        ("Classic::test_returns", "error", 2),
        ("Classic::test_async", "error", 2),
        ("test_async", "error", 2),
        ("test_empty", "error", 2),
        ("test_raises", "error", 2),
        ("test_exits", "error", 2),
        ("test_skips", "error", 2),
        ("test_returns", "error", 2),
        ("test_bad_teardown", "error", 2),
        ("test_missing", "error", 2),
    ],
)
def test_the_outcome_is_evidence(pytester, gate, stored, name, verdict, code):
    write(pytester, name)
    assert gate("case.yaml").ret == code
    (check,) = (check for check in stored()["checks"] if check["requirement"] == "T")
    assert (check["verdict"], check["blocking"]) == (verdict, True)


def test_the_failure_keeps_pytests_explanation(pytester, gate, stored):
    write(pytester, "test_fails")
    gate("case.yaml")
    assert "assert 0.7" in stored()["checks"][1]["message"]


def test_every_parameter_set_must_run(pytester, gate):
    write(pytester, "test_each")
    assert gate("case.yaml", "--deselect", "case.yaml::T::test_each[2]").ret == 2


def test_one_that_does_not_block_is_an_xfail(pytester, gate):
    write(pytester, "test_fails", ", blocking: none")
    result = gate("case.yaml")
    assert result.ret == 0
    result.assert_outcomes(passed=3, xfailed=1)


def test_a_file_that_cannot_be_imported_costs_only_its_own_check(pytester, gate, stored):
    write(pytester, "test_passes")
    pytester.makepyfile(checks="import not_installed")
    assert gate("case.yaml").ret == 2
    assert [check["verdict"] for check in stored()["checks"]] == ["pass", "error", "pass", "pass"]
    assert "not_installed" in stored()["checks"][1]["message"]


def test_python_without_assertions_passes_nothing(pytester):
    write(pytester, "test_fails")
    command = [sys.executable, "-O", "-m", "pytest", "--safety-requirements", "--assert=plain"]
    assert subprocess.run([*command, "case.yaml"]).returncode == 2


@pytest.mark.parametrize(
    ("name", "decision"),
    [
        ("test_passes", "release"),
        ("test_fails", "blocked"),
        ("test_fixture", "incomplete"),
        ("test_expected_to_fail", "incomplete"),
        ("test_skips", "incomplete"),
        ("test_exits", "incomplete"),
        ("test_returns", "incomplete"),
        ("test_missing", "incomplete"),
    ],
)
def test_the_python_api_runs_plain_functions(pytester, gate, name, decision):
    assert safety_case.run(write(pytester, name)).decision == decision
