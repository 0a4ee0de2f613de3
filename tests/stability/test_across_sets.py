"""Findings that compare outlier sets or supervisors."""

import pytest

from tests.stability.runs import findings, run, ships, spec


def one_checkpoint(size=1500, **aurocs):
    return run([0.9], {("odin", name): [value] for name, value in aurocs.items()}, size=size)


def test_ranking_backwards_at_a_single_checkpoint():
    evidence = one_checkpoint(svhn=0.9, noise=0.3)
    (found,) = findings(evidence, "worse_than_chance", candidate=ships("odin", "e10"))
    assert (found.dataset, found.severity) == ("noise", "high")
    assert found.numbers["auroc"] == pytest.approx(0.3, abs=0.03)


def test_ranking_backwards_only_earlier_weighs_less():
    evidence = run([0.5, 0.7, 0.9], {("odin", "noise"): [0.3, 0.1, 0.9]})
    (found,) = findings(evidence, "worse_than_chance", candidate=ships("odin", "e30"))
    assert (found.checkpoints, found.severity) == (("e10", "e20"), "medium")
    assert "2 of 3 checkpoints" in found.text


def test_a_few_samples_ranked_backwards_are_still_remarked_on():
    (found,) = findings(one_checkpoint(size=3, noise=0.0001), "worse_than_chance")
    assert "too few samples" in found.text


def test_chance_itself_is_not_worse_than_chance():
    evidence = run([0.9] * 10, {("odin", "noise"): [0.5] * 10}, memory=0)
    assert not findings(evidence, "worse_than_chance")


def test_strong_on_one_set_and_weak_on_another():
    evidence = one_checkpoint(svhn=0.95, fog=0.8, noise=0.6)
    (found,) = findings(evidence, "uneven_across_sets", candidate=ships("odin", "e10"))
    assert (found.dataset, found.severity) == ("noise", "high")
    assert f"{found.numbers['highest_auroc']:.2f} on `svhn`" in found.text


def test_small_or_unsure_differences_between_sets_are_not_uneven():
    assert not findings(one_checkpoint(svhn=0.9, noise=0.85), "uneven_across_sets")
    assert not findings(one_checkpoint(size=20, svhn=0.9, noise=0.7), "uneven_across_sets")
    assert not findings(one_checkpoint(svhn=0.6), "uneven_across_sets")


ENSEMBLE = [spec("both", "ensemble", members=("odin", "knn"))]
STEADY, SHAKY = [0.85] * 6, [0.9, 0.7] * 3


@pytest.mark.parametrize(
    ("own", "members", "gist", "severity"),
    [
        (STEADY, (SHAKY, SHAKY), "more stable than each", "info"),
        ([0.85, 0.8] * 3, (STEADY, SHAKY), "more stable than 1 of its 2", "info"),
        (STEADY, (STEADY, STEADY), "no more stable", "info"),
        (SHAKY, (STEADY, STEADY), "less stable than each", "medium"),
    ],
)
def test_an_ensemble_is_compared_with_its_members(own, members, gist, severity):
    aurocs = dict(zip([(s, "svhn") for s in ("both", "odin", "knn")], (own, *members), strict=True))
    evidence = run([0.8] * 6, aurocs, memory=1)
    (found,) = findings(
        evidence, "ensemble_stability", specs=ENSEMBLE, candidate=ships("both", "e60")
    )
    assert gist in found.text
    assert found.severity == severity
    assert not findings(evidence, "ensemble_stability")


def test_at_one_checkpoint_an_ensemble_is_compared_across_sets():
    values = {"both": (0.85, 0.85), "odin": (0.95, 0.6), "knn": (0.7, 0.95)}
    aurocs = {(s, d): [v[i]] for s, v in values.items() for i, d in enumerate(("svhn", "noise"))}
    (found,) = findings(run([0.8], aurocs), "ensemble_stability", specs=ENSEMBLE)
    assert found.numbers["members_beaten"] == 2
    assert found.numbers["lowest_auroc"] > found.numbers["best_member_lowest_auroc"]
