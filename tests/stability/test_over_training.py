"""Findings that compare checkpoints. Each is planted once and left out once."""

import numpy as np
import pytest

from safety_case.assessment.records import CheckResult
from safety_case.data.records import TrainingLog
from tests.stability.runs import findings, run, ships

RISING = [0.5, 0.6, 0.7, 0.8, 0.85, 0.9]
SETTLING = [0.5, 0.7, 0.8, 0.8, 0.8, 0.8]
ODIN = ("odin", "svhn")


def test_a_supervisor_that_follows_accuracy():
    evidence = run(RISING, {ODIN: [0.4 + accuracy / 2 for accuracy in RISING]})
    (found,) = findings(evidence, "accuracy_trend")
    assert found.numbers["correlation"] > 0.98
    assert (found.numbers["slope"], found.numbers["intercept"]) == pytest.approx(
        (0.5, 0.4), abs=0.05
    )
    assert found.severity == "info"
    assert "follows accuracy closely" in found.text


def test_a_supervisor_that_gets_worse_as_accuracy_rises():
    evidence = run(RISING, {ODIN: RISING, ("odin", "noise"): RISING[::-1]})
    (found,) = findings(evidence, "accuracy_trend", candidate=ships("odin", "e60"))
    assert (found.dataset, found.severity) == ("noise", "medium")
    assert "gets worse" in found.text
    assert "`svhn`" in found.text


def test_a_set_that_is_always_caught_does_not_decide_the_trend():
    caught = {("odin", "noise"): [0.9999] * 6}
    assert "hardly moves" in findings(run(RISING, caught), "accuracy_trend")[0].text
    assert "closely" in findings(run(RISING, caught | {ODIN: RISING}), "accuracy_trend")[0].text


def test_no_trend_without_a_range_of_accuracy():
    assert not findings(run([0.8] * 6, {ODIN: RISING}), "accuracy_trend")
    assert not findings(run(RISING[:3], {ODIN: RISING}), "accuracy_trend")
    assert not findings(run(RISING, {ODIN: RISING}), "accuracy_trend", labelled=False)


def test_a_jump_at_equal_accuracy():
    evidence = run([0.4, 0.62, 0.7, 0.63], {ODIN: [0.95, 0.73, 0.8, 0.09]})
    (found,) = findings(evidence, "instability", candidate=ships("odin", "e40"))
    assert (found.checkpoints, found.severity) == (("e20", "e40"), "high")
    assert found.numbers["difference"] == pytest.approx(0.64, abs=0.03)
    assert f"from {found.numbers['first_auroc']:.2f} to" in found.text
    assert findings(evidence, "instability")[0].severity == "medium"
    assert findings(evidence, "instability", candidate=ships("knn", "e40"))[0].severity == "low"


def test_a_jump_in_fpr95_alone():
    evidence = run([0.8, 0.8], {ODIN: [0.97, 0.97]}, size=4000, memory=1)
    scores = evidence.models["net"].checkpoints["e20"].pairs["odin"].scores["svhn"]
    hardest = np.argsort(scores)[:280]
    scores[hardest] = np.minimum(scores[hardest], 0.5)
    (found,) = findings(evidence, "instability")
    assert found.numbers["second_fpr95"] > found.numbers["first_fpr95"] + 0.1


def test_a_change_that_comes_with_accuracy_is_no_instability():
    assert not findings(run(RISING, {ODIN: RISING}), "instability")


@pytest.mark.parametrize(("size", "frames", "memory"), [(400, 1, 0.0), (600, 6, 0.5)])
def test_pure_noise_raises_instability_in_at_most_5_percent_of_runs(size, frames, memory):
    aurocs = {(s, d): [0.75] * 6 for s in ("odin", "knn") for d in ("svhn", "noise")}
    runs = [
        run([0.8] * 6, aurocs, size=size, frames=frames, memory=memory, seed=seed)
        for seed in range(60)
    ]
    assert np.mean([bool(findings(evidence, "instability")) for evidence in runs]) <= 0.05


def log(**columns):
    return TrainingLog(tuple(range(10, 70, 10)), {name: tuple(v) for name, v in columns.items()})


@pytest.mark.parametrize(
    ("accuracies", "curves", "reason"),
    [
        (SETTLING, log(validation_loss=[1, 0.6, 0.5, 0.6, 0.8, 0.9]), "validation loss rises"),
        (SETTLING, log(train_accuracy=[0.5, 0.7, 0.82, 0.9, None, 0.99]), "accuracy climbs"),
        (SETTLING, log(train_loss=[2, 1, 0.5, 0.2, 0.1, 0.05]), "training loss falls"),
        ([0.5, 0.7, 0.8, 0.77, 0.73, 0.7], None, "falls from 80.0% to 70.0%"),
    ],
)
def test_the_onset_of_overfitting_and_what_follows(accuracies, curves, reason):
    evidence = run(accuracies, {ODIN: [0.6, 0.8, 0.9, 0.85, 0.8, 0.7]}, log=curves)
    (found,) = findings(evidence, "overfitting", candidate=ships("odin", "e60"))
    assert (found.numbers["onset_epoch"], found.checkpoints) == (30, ("e30", "e60"))
    assert reason in found.text
    assert "AUROC falls" in found.text
    assert found.severity == "high"
    assert findings(evidence, "overfitting", candidate=ships("odin", "e30"))[0].severity == "low"


def test_a_supervisor_that_survives_overfitting():
    curves = log(validation_loss=[1, 0.6, 0.5, 0.6, 0.8, 0.9])
    (found,) = findings(run(SETTLING, {ODIN: [0.9] * 6}, log=curves), "overfitting")
    assert found.severity == "info"
    assert "no AUROC falls" in found.text


@pytest.mark.parametrize(
    ("accuracies", "curves"),
    [
        (RISING, log(train_accuracy=[0.5, 0.62, 0.73, 0.84, 0.9, 0.96])),
        (SETTLING, log(train_accuracy=[0.5, 0.7, 0.82, 0.82, 0.83, 0.82])),
        (SETTLING, log(validation_loss=[1, 0.6, 0.3, 0.5, 0.49, 0.7])),
        ([0.5, 0.7, 0.8, 0.81, 0.8, 0.795], None),
        (
            [0.5, 0.7, 0.8, 0.6, 0.3, 0.1],
            log(train_loss=[2, 1, 0.5, 1, 2, 3], validation_loss=[2, 1, 0.6, 1, 2, 3]),
        ),
    ],
    ids=["still learning", "settled", "odd epochs", "noise", "diverged"],
)
def test_what_is_not_overfitting(accuracies, curves):
    assert not findings(run(accuracies, {ODIN: [0.8] * 6}, log=curves), "overfitting")


@pytest.mark.parametrize(
    "curves",
    [
        None,
        log(train_loss=[2, 1, 0.5, 0.2, 0.1, 0.05]),
        log(train_accuracy=[0.5, 0.9, 0.975, 0.99, 1, 1]),
        log(validation_loss=[1, 0.3, 0.02, 0.02, 0.03, 0.03]),
    ],
)
def test_one_more_error_among_431_images_is_no_overfitting(curves):
    aurocs = {ODIN: [0.6, 0.8, 0.9, 0.85, 0.8, 0.7]}
    evidence = run([0.5, 0.9, 0.995, 0.995, 0.993, 0.993], aurocs, size=431, log=curves)
    assert not findings(evidence, "overfitting")


def test_a_training_loss_that_goes_on_falling_and_harms_nothing_is_no_overfitting():
    curves = log(train_loss=[2, 1, 0.5, 0.2, 0.1, 0.05])
    assert not findings(run(SETTLING, {ODIN: [0.9] * 6}, log=curves), "overfitting")


def test_the_luckiest_of_many_checkpoints_is_no_onset():
    draws = np.random.default_rng(0).binomial(200, 0.8, (60, 12)) / 200
    runs = (run(accuracies, {ODIN: [0.8] * 12}, size=200) for accuracies in draws)
    assert np.mean([bool(findings(evidence, "overfitting")) for evidence in runs]) <= 0.05


def flips(late, **options):
    verdicts = ["fail", "pass", "fail", "pass", "fail", "pass", *late]
    checks = [
        CheckResult(
            id=str(k),
            requirement="SR-1",
            kind="value",
            model="net",
            checkpoint=f"e{10 * k}",
            supervisor="odin",
            dataset="svhn",
            verdict=verdict,
            blocking=k == 9,
        )
        for k, verdict in enumerate(verdicts, 1)
    ]
    evidence = run([0.8] * 9, {ODIN: [0.8] * 9}, size=50)
    return findings(evidence, "late_verdict_flip", checks=checks[::-1], **options)


def test_a_release_that_rests_on_a_late_flip():
    (found,) = flips(["pass", "fail", "pass"], candidate=ships("odin", "e90"))
    assert (found.severity, found.checkpoints) == ("high", ("e80", "e90"))
    assert (found.requirements, found.numbers["flips"]) == (("SR-1",), 2)
    assert "from fail at `e80` to pass at `e90`" in found.text


def test_hovering_at_the_bound_is_a_minor_flip():
    (found,) = flips(["pass", "inconclusive", "pass"], candidate=ships("odin", "e90"))
    assert found.severity == "low"


@pytest.mark.parametrize(
    "late", [["pass"] * 3, ["pass", "error", "pass"], ["fail", "inconclusive", "fail"]]
)
def test_early_flips_and_errors_are_not_late_flips(late):
    assert not flips(late)
