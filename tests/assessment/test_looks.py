"""The ledger: every look at verification data is counted, whatever is renamed or deleted."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import safety_case
from safety_case.api import run_case
from safety_case.api.gate import now
from tests.projects import NETWORK_DATA, network_case, normal, series, table_case

LEDGER = Path("evidence/ledger.jsonl")
COMPATIBILITY = Path(__file__).parents[1] / "compatibility"
SEPARATIONS = {"weak": 1.0, "good": 3.0, "better": 3.5, "best": 4.0}


def rows(count=400, prefix=""):
    found = []
    for seed, (name, shift) in enumerate(SEPARATIONS.items()):
        found += series("in_distribution", normal(0, seed=seed)[:count], supervisor=name)
        found += series("near", normal(shift, seed=10 + seed)[:count], supervisor=name)
    return [row | {"sample": prefix + row["sample"]} for row in found]


@pytest.fixture
def look(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)

    def run(
        supervisor="weak",
        limit=0.9,
        *,
        more="",
        rule="",
        top="",
        name="case",
        table=None,
        **options,
    ):
        body = f"{top}\nrelease: {{supervisor: {supervisor}, {more}}}\n"
        body += f"requirements: [{{id: R, check: auroc >= {limit}, {rule}}}]\n"
        path = table_case(tmp_path, body, table or rows(), name)
        return safety_case.run(path, progress=False, **options)

    return run


def finding(results, kind):
    return next((one for one in results.findings if one.kind == kind), None)


def lines(path=LEDGER):
    return [json.loads(line) for line in path.read_text().splitlines()]


WAIVER = "waivers: [{requirement: R, reason: r, approved_by: Safety manager, expires: 2999-01-01}]"
TRIES = {
    "a looser limit on `auroc` on `near` (R): >= 0.6 in place of >= 0.9": {"limit": 0.6},
    "another candidate (`net` at `table` with `good` in": {"supervisor": "good"},
    "another split (seed 1 in place of 0)": {"top": "data: {split: {seed: 1}}"},
    "other samples (": {"table": rows(396)},
    "a lower confidence": {"rule": "confidence: none"},
    "a new waiver": {"top": WAIVER},
    "another threshold": {"more": "threshold: {false_rejection_rate: 20%}"},
    "no longer blocks": {"rule": "blocking: none"},
}


@pytest.mark.parametrize(("change", "second"), TRIES.items(), ids=TRIES)
def test_a_second_try_says_what_changed_though_the_case_and_its_bundles_are_gone(
    look, change, second
):
    assert look().decision == "blocked"
    shutil.rmtree("evidence/case")
    for _ in range(2):
        results = look(name="renamed", **second)
        found = finding(results, "second_try")
        assert found.severity == "high" and change in found.text
        assert (results.looks.number, results.looks.blocked) == (2, 1)
    assert [line["case"] for line in lines()] == ["case", "renamed"]
    assert safety_case.verify(results.bundle).ok


def test_the_same_candidate_and_limits_are_no_new_look(look):
    first = look()
    again = look(name="other", table=rows()[::-1])
    assert (again.looks.number, again.looks.repeats) == (1, first.bundle.name)
    assert len(lines()) == 1
    assert not finding(again, "second_try") and not finding(again, "repeated_looks")


def test_a_stricter_limit_is_a_look_but_no_second_try(look):
    look()
    results = look(limit=0.95)
    assert (results.looks.number, finding(results, "second_try")) == (2, None)


def test_a_new_candidate_after_a_release_is_ordinary(look):
    look("good")
    results = look("better")
    assert not finding(results, "second_try")
    assert finding(results, "repeated_looks").severity == "low"
    assert finding(results, "repeated_looks").numbers["looks"] == 2


def test_a_block_is_history_only_once_a_third_system_has_been_released(look):
    look()
    assert look(limit=0.6).decision == "release"
    assert finding(look("good", table=rows(399)), "second_try")
    assert finding(look("good"), "second_try")
    assert finding(look("better"), "repeated_looks").severity == "medium"
    assert finding(look(limit=0.61), "second_try")


def test_a_third_systems_release_does_not_hide_a_limit_that_is_loosened_later(look):
    look()
    look("good", name="other")
    assert "a looser limit" in finding(look("better", limit=0.8), "second_try").text


def test_a_check_that_has_come_to_pass_is_a_new_look_whatever_changed(gate):
    body = "release: {attempts: 1}\nrequirements: [{id: R, check: miss_rate <= 0.7, slice: sky}]"
    scores = np.where(np.arange(400) % 4, 9.0, 0.0) + normal(0) / 10

    def run(sky):
        return gate(body, series("in_distribution", normal(0)) + series("near", scores, sky=sky))

    assert run(np.where(np.arange(400) % 4, "clear", "dark")).decision == "blocked"
    results = run("clear")
    assert (results.decision, results.looks.number) == ("blocked", 2)
    assert "something else that it reads has changed" in finding(results, "second_try").text


def test_the_least_change_of_the_thresholds_rule_is_a_new_look(look):
    table = [row | {"score": np.exp(5 * float(row["score"]))} for row in rows()]
    numbers = [
        look(more=f"threshold: {{false_rejection_rate: {rate}}}", table=table).looks.number
        for rate in (0.1, 0.11, 0.1)
    ]
    assert numbers == [1, 2, 1]


@pytest.mark.parametrize("kept", ["ledger", "bundles"])
def test_a_looks_number_does_not_go_by_the_clock(look, monkeypatch, kept):
    """The cases of one session start together, and two machines disagree on the time."""
    look("good", more="attempts: 1")
    with monkeypatch.context() as patch:
        patch.setattr(run_case, "now", lambda: now() - datetime.timedelta(minutes=5))
        assert look("better", more="attempts: 1", name="b").decision == "blocked"
    if kept == "bundles":
        LEDGER.unlink()
    assert look("better", more="attempts: 1", name="b").looks.number == 2
    assert look("good", more="attempts: 1").decision == "release"


def test_a_run_in_which_every_requirement_was_an_error_is_no_look(gate):
    body = "release: {attempts: 1, threshold: {false_rejection_rate: %s}}\n"
    body += "requirements: [{id: R, check: miss_rate <= 0.9}]"
    assert gate(body % 0.001).looks.number is None
    assert gate(body % 0.1).decision == "release"


def test_fresh_samples_start_a_new_count(look):
    look()
    results = look("good", table=rows(prefix="winter-"))
    assert (results.looks.total, finding(results, "second_try")) == (1, None)


def test_old_samples_among_many_new_ones_are_still_known(look):
    look(table=rows(15))
    assert look("good").looks.number == 2


def test_a_run_whose_candidate_gave_no_score_is_no_look(look):
    broken = [row | {"score": "nan"} if row["supervisor"] == "good" else row for row in rows()]
    assert look("good", table=broken).looks.number is None
    assert not LEDGER.exists()
    results = look("good")
    assert (results.looks.number, finding(results, "second_try")) == (1, None)


def test_a_candidate_chosen_from_a_study_is_a_second_try(look, tmp_path):
    study = table_case(tmp_path, "requirements: [{id: R, check: auroc >= 0.6}]", rows())
    assert safety_case.run(study, progress=False).decision == "release"
    assert "showed every pair" in finding(look("good"), "second_try").text


def test_bundles_count_when_the_ledger_is_gone_and_go_back_into_it(look):
    first = look(name="earlier")
    look(name="earlier")
    LEDGER.unlink()
    assert first.bundle.name in finding(look("good"), "second_try").text
    assert [line["decision"] for line in lines()] == ["blocked", "release"]


def test_bundles_of_format_1_count(tmp_path, monkeypatch, no_report):
    project = shutil.copytree(COMPATIBILITY / "format_1_variety", tmp_path / "project")
    monkeypatch.chdir(project)
    old = safety_case.open_bundle("bundles/grouped").bundle
    shutil.copytree(old, "evidence/earlier/20260101T000000.000Z-000000")
    case = Path("grouped.yaml")
    case.write_text(case.read_text().replace("release: {", "release: {attempts: 1, ", 1))
    assert safety_case.run(case, progress=False).looks.number == 2


def test_a_ledger_of_its_own_outlives_the_output_folder(look):
    look(output="first", ledger="kept/looks.jsonl")
    assert finding(look("good", output="second", ledger="kept/looks.jsonl"), "second_try")
    assert not Path("second/ledger.jsonl").exists()


def test_the_ledgers_of_two_branches_merge(look):
    look(ledger="main.jsonl", output="0")
    for branch, supervisor in (("a", "good"), ("b", "better")):
        shutil.copy("main.jsonl", f"{branch}.jsonl")
        look(supervisor, ledger=f"{branch}.jsonl", output=branch)
    merged = Path("merged.jsonl")
    merged.write_bytes(Path("b.jsonl").read_bytes() + Path("a.jsonl").read_bytes())
    merged.write_bytes(merged.read_bytes().replace(b"\n", b"\r\n"))
    assert look("best", ledger=merged).looks.number == 4
    heads = {lines(Path(f"{branch}.jsonl"))[-1]["digest"] for branch in "ab"}
    assert set(lines(merged)[-1]["after"]) == heads


DAMAGES = {
    ":1: this line of the ledger was changed": lambda text: text.replace('"blocked"', '"release"'),
    ":1: the ledger has lost a line": lambda text: text.partition("\n")[2],
    ":2: is not valid JSON": lambda text: text[:-50],
    ":1: the ledger holds the marks of a merge conflict": lambda text: f"<<<<<<< HEAD\n{text}",
    "Upgrade safety-case": lambda text: text.replace('"format": 1', '"format": 9'),
}


@pytest.mark.parametrize(("cause", "damage"), DAMAGES.items(), ids=DAMAGES)
def test_a_damaged_ledger_is_an_error_and_is_left_as_it_is(look, cause, damage):
    look()
    look("good")
    LEDGER.write_text(damaged := damage(LEDGER.read_text()))
    with pytest.raises(safety_case.SafetyCaseError, match=cause):
        look("good")
    assert LEDGER.read_text() == damaged
    assert not safety_case.verify("evidence/case/latest", require_release=True)


def test_images_are_known_by_their_pixels_whatever_their_names(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    body = (
        NETWORK_DATA + "supervisors: [baseline]\nrequirements: [{id: R, check: accuracy >= 0.9}]\n"
    )

    def run(checkpoint):
        case = network_case(tmp_path, body + f"release: {{checkpoint: {checkpoint}}}")
        if checkpoint == "epoch_2":
            for name in ("test", "grey"):
                np.savez(
                    name, **{key: value[::-1] for key, value in np.load(f"{name}.npz").items()}
                )
        return safety_case.run(case, progress=False)

    assert run("epoch_1").decision == "blocked"
    assert run("epoch_1").looks.total == 1
    assert "another candidate" in finding(run("epoch_2"), "second_try").text


class TestAttempts:
    def check(self, results):
        return next(check for check in results.checks if check.id == "attempts")

    def test_blocking_bounds_pay_for_every_planned_look(self, gate):
        body = "release: {attempts: 4}\nrequirements:\n"
        body += "- {id: R, check: miss_rate <= 0.9, datasets: near}\n"
        body += "- {id: S, check: miss_rate <= 0.9, datasets: near, blocking: none}\n"
        for check, alpha in zip(gate(body).checks[2:], (0.05 / 4, 0.05), strict=True):
            due = stats.beta.ppf(1 - alpha, check.events + 1, check.trials - check.events)
            assert (check.upper, check.confidence) == pytest.approx((due, 1 - alpha))

    def test_the_look_after_the_last_planned_one_is_blocked(self, look):
        plan = {"more": "attempts: 2"}
        assert self.check(look(**plan)).verdict == "pass"
        second = look("good", **plan)
        assert second.decision == "release" and "rule of thumb" in self.check(second).message
        third = look("better", **plan)
        assert (third.decision, self.check(third).verdict) == ("blocked", "fail")
        assert "`in_distribution` and `near`" in self.check(third).message
        assert safety_case.verify(third.bundle).ok
        assert look("good", **plan).decision == "release"

    def test_a_plan_cannot_be_stretched_afterwards(self, look):
        look(more="attempts: 1")
        results = look("good", more="attempts: 5")
        assert results.decision == "blocked" and "fewer looks" in self.check(results).message
        assert "`attempts` is gone" in finding(look("good"), "second_try").text

    def test_a_plan_does_not_claim_to_pay_for_looks_before_it(self, look):
        look()
        results = look("good", more="attempts: 2")
        assert "cannot pay for those" in self.check(results).message
        assert "confidence does not hold" in finding(results, "second_try").text

    def test_its_id_is_reserved_only_beside_a_plan(self, gate):
        rule = "requirements: [{id: attempts, check: auroc >= 0.6}]"
        assert gate(f"release: {{}}\n{rule}").decision == "release"
        with pytest.raises(safety_case.CaseError, match="belongs to its check"):
            gate(f"release: {{attempts: 2}}\n{rule}")
