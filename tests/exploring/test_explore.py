"""`explore` reads tuning data alone, and foresees the gate."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import safety_case
from safety_case.scoring.search import cross_fitted, mean_auroc
from tests.pages import ROOT
from tests.projects import NETWORK_DATA, network_case, normal, series, table_case

LIMITS = """
requirements:
  - {id: misses, check: miss_rate <= 30%}
  - {id: rejections, check: false_rejection_rate <= 15%}
"""
NETWORK = (
    NETWORK_DATA
    + """
supervisors:
  baseline: baseline
  knn: {method: knn, k: [1, 5, 20]}
  odin: {method: odin, temperature: [1, 100], epsilon: 0.01}
requirements: [{id: R, check: accuracy >= 0.8}, {id: S, check: miss_rate <= 0.9}]
"""
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)


def rows(count=1000):
    """`sharp` is sure of most outliers, and takes a tenth of them for inliers."""
    tailed = np.where(np.arange(count) % 10 == 0, 0.0, 9.0) + normal(0, count, 5) / 10
    outliers = {"weak": normal(1, count, 1), "good": normal(2.3, count, 2), "sharp": tailed}
    return [
        row
        for name, scores in outliers.items()
        for dataset, values in (("in_distribution", normal(0, count)), ("near", scores))
        for row in series(dataset, values, supervisor=name)
    ]


def explore(body, table=None, **options):
    return safety_case.explore(table_case(Path(), body, table or rows()), progress=False, **options)


def gate(body, table=None, **options):
    return safety_case.run(table_case(Path(), body, table or rows()), progress=False, **options)


def test_no_verification_or_calibration_row_of_a_table_changes_anything():
    # On the project's ledger, this look would lower the chances of the pairs that it shows.
    results = gate("release: {supervisor: good}" + LIMITS, output="apart", ledger="apart.jsonl")
    tuning = {
        name for one in ("in_distribution", "near") for name in results.samples(one, part="tune")
    }
    explore(LIMITS, output="before")
    for change in (lambda score: -3 * float(score), lambda score: "nan"):
        table = [x if x["sample"] in tuning else x | {"score": change(x["score"])} for x in rows()]
        explore(LIMITS, table, output="after")
        for name in ("explore.json", "explore.html"):
            assert Path("after", name).read_bytes() == Path("before", name).read_bytes()


def test_no_verification_or_calibration_image_is_scored_or_changes_anything(tmp_path):
    case = network_case(tmp_path, NETWORK + "release: {supervisor: knn}")
    first = safety_case.explore(case, output="before", progress=False)
    results = safety_case.run(case, progress=False)
    cold = safety_case.run(case, progress=False, cache="cold")
    # The candidate's checkpoint is scored anew, and the cache serves the others.
    assert cold.network_passes - first.network_passes < results.network_passes < cold.network_passes
    assert safety_case.explore(case, output="again", progress=False).network_passes == 0
    rng = np.random.default_rng(0)
    for name, file in (("in_distribution", "test.npz"), ("grey", "grey.npz")):
        arrays = dict(np.load(file))
        others = np.setdiff1d(
            range(len(arrays["images"])), list(map(int, results.samples(name, part="tune")))
        )
        arrays["images"][others] = rng.integers(0, 256, arrays["images"][others].shape)
        arrays["images"][others, 0, 0] = 255
        if "labels" in arrays:
            arrays["labels"][others] = (arrays["labels"][others] + 1) % 3
        np.savez(file, **arrays)
    source = Path("net.py").read_text()
    tripwire = "        assert not (x[:, :, 0, 0] == 1).all(1).any()\n        return self.head"
    Path("net.py").write_text(source.replace("        return self.head", tripwire))
    safety_case.explore(case, output="after", progress=False)
    assert Path("after/explore.json").read_bytes() == Path("before/explore.json").read_bytes()


@pytest.mark.parametrize(
    ("check", "best"), [("miss_rate <= 20%", "sharp"), ("fpr95 <= 35%", "good")]
)
def test_it_ranks_by_the_cases_own_requirements(check, best):
    assert explore(f"requirements: [{{id: R, check: {check}}}]").suggested.supervisor == best


def test_the_printed_section_releases_and_is_no_second_try():
    found = explore(LIMITS, output="out")
    assert found.suggested.chance > 0.9 and found.release in found.text
    assert not Path("evidence/ledger.jsonl").exists() and not Path("out/ledger.jsonl").exists()
    stored = json.loads(Path("out/explore.json").read_text())
    assert stored["suggested"] == {"model": "net", "checkpoint": "table", "supervisor": "sharp"}
    chances = {
        (x["supervisor"], x["requirement"], x["dataset"]): x["chance"] for x in stored["rows"]
    }
    assert chances["weak", "misses", "near"] < 0.01 < 0.99 < chances["sharp", "misses", "near"]
    results = gate(found.release + LIMITS)
    assert (results.decision, results.looks.total) == ("release", 1)
    assert {check.confidence for check in results.checks if not check.is_built_in} == {0.95}


def test_it_works_before_any_limit_is_written_and_says_what_is_within_reach():
    found = explore("")
    own = {row.quantity: row for row in found.rows if row.supervisor == "good"}
    assert set(own) == {"auroc", "fpr95", "miss_rate", "false_rejection_rate"}
    assert all(row.chance is None and row.requirement is None for row in found.rows)
    limit = own["miss_rate"].reachable
    assert limit > own["miss_rate"].value
    again = explore(f"requirements: [{{id: R, check: miss_rate <= {limit}, checkpoints: release}}]")
    assert [x.chance for x in again.rows if x.supervisor == "good"] == [
        pytest.approx(0.8, abs=0.02)
    ]


def test_the_samples_that_it_asks_for_give_about_that_chance():
    body = "release: {supervisor: sharp, threshold: {value: 5}}\n"
    body += "requirements: [{id: R, check: miss_rate <= 13%, supervisors: sharp}]"
    (row,) = explore(body, rows(5000)).rows
    misses = np.random.default_rng(0).binomial(row.samples_needed, row.value, 2000)
    passed = stats.beta.ppf(0.95, misses + 1, row.samples_needed - misses) <= 0.13
    assert passed.mean() == pytest.approx(0.8, abs=0.05)


def test_it_asks_for_no_fewer_samples_than_perfect_data_would_need():
    table = series("in_distribution", normal(0, 1000)) + series("near", normal(50, 1000, 1))
    (row,) = explore("requirements: [{id: R, check: fpr95 <= 50%}]", table).rows
    # Among fewer outliers, the lowest may well lie above the lowest 5% of all.
    assert 0.95**row.samples_needed <= 0.05 < 0.95 ** (row.samples_needed / 2)


def test_a_coverage_is_foreseen_at_the_share_of_outliers_that_the_case_gives():
    known = series("in_distribution", normal(0, 800), label=0, prediction=0)
    table = known + series("near", normal(50, 800, 1), label="", prediction="")
    body = "data: {outlier_share: 0.05}\nrequirements: [{id: R, check: cov10 >= 70%}]"
    (row,) = explore(body, table).rows
    assert row.chance > 0.9 and row.samples_needed < 100
    assert gate(body, table).checks[-1].verdict == "pass"
    assert not explore(body, table).warnings


def test_it_points_to_a_threshold_that_would_do_better():
    found = explore(
        LIMITS.replace("30%", "20%") + "release: {supervisor: good}",
        [x for x in rows(4000) if x["supervisor"] == "good"],
    )
    assert found.suggested.chance < 0.3
    assert "With `threshold: {false_rejection_rate: 0.1}` its chance" in found.text


def test_a_requirement_on_every_pair_counts_for_each():
    found = explore("requirements: [{id: R, check: auroc >= 0.85, blocking: all}]")
    assert max(row.chance for row in found.rows) > 0.95 > 0.05 > found.suggested.chance


@pytest.mark.parametrize(
    ("expires", "covers", "hopeful"),
    [
        ("2999-01-01", "verdicts: [fail, inconclusive], up_to: 0.8", True),
        ("2001-01-01", "verdicts: [fail, inconclusive], up_to: 0.8", False),
        ("2999-01-01", "verdicts: [fail, inconclusive], up_to: 0.99", False),
        ("2999-01-01", "verdicts: [inconclusive]", False),
    ],
)
def test_a_waived_check_does_not_lower_the_chance(expires, covers, hopeful):
    body = LIMITS + "  - {id: hard, check: auroc >= 0.999}\n"
    body += "waivers: [{requirement: hard, reason: r, approved_by: QA, "
    body += f"expires: {expires}, {covers}}}]"
    assert (explore(body).suggested.chance > 0.9) == hopeful


def test_a_threshold_above_tied_scores_rejects_fewer_than_its_rate():
    body = "release: {}\nrequirements: [{id: R, check: false_rejection_rate <= 3%}]"
    table = series("in_distribution", np.minimum(normal(0, 4000), 1) + (normal(0, 4000, 1) > 2.5))
    assert explore(body, table).suggested.chance > 0.9
    assert gate(body, table).decision == "release"


def test_a_set_that_only_verifies_is_not_foreseen():
    table = rows() + [x | {"dataset": "unseen"} for x in rows() if x["dataset"] == "near"]
    found = explore(LIMITS + "data: {ood: {unseen: {role: verify}}}", table)
    assert {(x.value, x.chance) for x in found.rows if x.dataset == "unseen"} == {(None, None)}
    assert "`unseen` has no tuning samples" in found.text


@pytest.mark.parametrize("split", ["none", "{tune: 0}"])
def test_without_a_tuning_part_nothing_is_explored_or_chosen(split):
    with pytest.raises(safety_case.CaseError, match="reads the tuning part alone"):
        explore(f"data: {{split: {split}}}")
    with pytest.raises(safety_case.CaseError, match="chosen on a tuning part"):
        gate(f"data: {{split: {split}}}\nrelease: {{supervisor: best}}" + LIMITS)


def test_each_says_when_the_other_has_had_its_samples():
    assert not explore(LIMITS, output="elsewhere").warnings
    reseeded = "data: {split: {seed: 1}}\nrelease: {supervisor: good}" + LIMITS
    (found,) = (one for one in gate(reseeded).checks if one.stands_in_the_way)
    assert (found.id, {one.cause for one in found.faults}) == ("independence", {"explored"})
    assert "of `near`" in found.message
    assert "have verified before" in explore(LIMITS).warnings[0]


def test_a_search_over_pure_noise_is_not_flattered():
    chance = np.random.default_rng(0)
    units = [np.array([f"{side}{row}" for row in range(60)]) for side in "io"]
    chosen, honest = [], []
    for _ in range(12):
        sides = [(chance.normal(size=(25, 60)), None) for _ in units]
        best = max(range(25), key=lambda setting, sides=sides: mean_auroc(sides, setting))
        held = cross_fitted(sides, units)
        mixed = [
            (np.where(np.isnan(x), s[best], x)[None], None)
            for x, (s, _) in zip(held, sides, strict=True)
        ]
        chosen.append(mean_auroc(sides, best))
        honest.append(mean_auroc(mixed, 0))
    assert np.mean(chosen) > 0.58
    assert np.mean(honest) == pytest.approx(0.5, abs=0.04)


def test_chances_come_true_about_as_often_as_they_say():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/chances.py"))
    found = benchmark["simulate"](benchmark["CHECKS"][:5], 500, 1, 80)
    assert max(map(abs, benchmark["gaps"](*np.hstack([*found.values()])))) < 0.1


class TestBest:
    def test_the_gate_takes_the_suggested_supervisor(self):
        results = gate("release: {supervisor: best}" + LIMITS)
        assert results.candidate.supervisor == explore(LIMITS).suggested.supervisor == "sharp"
        assert {c.supervisor for c in results.checks if c.blocking} == {None, "sharp"}
        assert safety_case.verify(results.bundle, require_release=True).ok

    def test_verification_scores_do_not_move_the_choice(self):
        body = "release: {supervisor: best}" + LIMITS
        verifying = set(gate(body).samples("near"))
        spoilt = [
            x | {"score": -float(x["score"])}
            if x["sample"] in verifying and x["supervisor"] == "sharp"
            else x
            for x in rows()
        ]
        results = gate(body, spoilt)
        assert (results.candidate.supervisor, results.decision) == ("sharp", "blocked")

    def test_only_a_supervisor_that_every_requirement_covers_is_chosen(self):
        body = "release: {supervisor: best}" + LIMITS.replace(
            "30%", "30%, supervisors: [weak, good]"
        )
        assert gate(body).candidate.supervisor == "good"

    def test_a_supervisor_of_that_name_keeps_its_meaning(self):
        table = [x | {"supervisor": x["supervisor"].replace("weak", "best")} for x in rows()]
        for typed in ("best", "{name: best}"):
            assert (
                gate(f"release: {{supervisor: {typed}}}" + LIMITS, table).candidate.supervisor
                == "best"
            )
        with pytest.raises(safety_case.CaseError, match="no supervisor `best`"):
            gate("release: {supervisor: {name: best}}" + LIMITS)

    def test_its_guard_loads(self, tmp_path):
        case = network_case(tmp_path, NETWORK + "release: {checkpoint: best, supervisor: best}")
        results = safety_case.run(case, progress=False)
        assert results.candidate.pair == safety_case.explore(case, progress=False).suggested.pair
        module = runpy.run_path("net.py")["build"]()
        module.load_state_dict(torch.load(f"{results.candidate.checkpoint}.pt"))
        guard = safety_case.load_guard(results.bundle, module, allow_unreleased=True)
        scores = guard(np.load("grey.npz")["images"]).score.numpy()
        np.testing.assert_allclose(scores, results.scores("grey", part="all"), atol=1e-5)


def test_the_command_needs_no_torch_for_a_table_and_others_point_to_it():
    case = table_case(Path(), LIMITS, rows())
    script = "import sys; sys.modules['torch'] = None; from safety_case.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "explore", case, "--output", "out"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "supervisor: sharp" in done.stdout and Path("out/explore.html").is_file()
    assert any("safety-case explore" in line for line in safety_case.validate(case).plan)


def test_a_large_study_keeps_every_value_and_simulates_its_leaders_in_full(tmp_path):
    def explored(name, epochs):
        lines = ["epoch,dataset,sample,score"]
        for epoch in epochs:
            rng = np.random.default_rng(epoch)
            for dataset, shift in (("in_distribution", 0), ("fog", 2 + epoch / 100)):
                scores = enumerate(rng.normal(shift, 1, 400))
                lines += [f"{epoch},{dataset},{at}.png,{score}" for at, score in scores]
        (tmp_path / name).mkdir()
        (tmp_path / name / "scores.csv").write_text("\n".join(lines))
        (tmp_path / name / "case.yaml").write_text(
            "safety_case: 1\nmodels: {m: {scores: scores.csv}}\n"
            "requirements: [{id: R, check: auroc >= 0.93}]\n"
        )
        rows = safety_case.explore(tmp_path / name / "case.yaml", progress=False).rows
        return {row.checkpoint: row for row in rows}

    large = explored("all", range(70))
    alone = explored("early", range(35)) | explored("late", range(35, 70))
    assert {at: row.value for at, row in large.items()} == {at: x.value for at, x in alone.items()}
    assert all(large[at] == alone[at] for at in list(large)[:12])
    errors = [abs(row.chance - alone[at].chance) for at, row in large.items()]
    assert 0 < np.mean(errors) < 0.05
