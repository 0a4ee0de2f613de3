"""Findings about tuned parameters."""

from dataclasses import replace

import pytest

from safety_case.scoring.records import Search, Trial
from tests.stability.runs import findings, run, ships, spec

EPSILONS = (0.001, 0.002, 0.003)
SPECS = [spec("odin", temperature=(1000.0,), epsilon=EPSILONS), spec("baseline")]


def tune(evidence, at, aurocs, *, used_at=None, supervisor="odin", name="epsilon", values=EPSILONS):
    trials = tuple(Trial({name: value}, auroc) for value, auroc in zip(values, aurocs, strict=True))
    chosen = max(trials, key=lambda trial: trial.auroc or 0).parameters
    search = Search(at, "exhaustive", ("svhn",), trials)
    checkpoints = evidence.models["net"].checkpoints
    for checkpoint in used_at or checkpoints:
        pairs = checkpoints[checkpoint].pairs
        pairs[supervisor] = replace(pairs[supervisor], parameters=chosen, search=search)
    return evidence


def searched_at_each(later):
    evidence = run([0.7, 0.8], {("odin", "svhn"): [0.9, 0.9]})
    tune(evidence, "e10", [0.9, 0.8, 0.7], used_at=["e10"])
    return findings(tune(evidence, "e20", later, used_at=["e20"]), "stale_parameters", specs=SPECS)


def test_an_earlier_choice_that_would_have_gone_stale():
    (found,) = searched_at_each([0.75, 0.9, None])
    assert (found.checkpoints, found.numbers["loss"]) == (("e10", "e20"), 0.15)
    assert "epsilon 0.001" in found.text


def test_a_new_choice_that_gains_little_is_not_staleness():
    assert not searched_at_each([0.895, 0.9, 0.8])


def searched_once(accuracies, odin, baseline=None, **options):
    aurocs = {("odin", "svhn"): odin} | ({("baseline", "svhn"): baseline} if baseline else {})
    evidence = tune(run(accuracies, aurocs), "e20", [0.8, 0.9, 0.8])
    return findings(evidence, "stale_parameters", specs=SPECS, **options)


def test_one_search_is_stale_where_an_untuned_supervisor_does_not_share_the_loss():
    (found,) = searched_once([0.6, 0.8], [0.6, 0.9], [0.8, 0.85], candidate=ships("odin", "e20"))
    assert (found.checkpoints, found.severity) == (("e20", "e10"), "low")
    assert found.numbers["loss"] == pytest.approx(0.25, abs=0.03)
    assert "`baseline`" in found.text


def test_a_candidate_that_carries_stale_parameters_is_severe():
    (found,) = searched_once([0.8, 0.8], [0.6, 0.9], candidate=ships("odin", "e10"))
    assert found.severity == "high"


def test_a_loss_that_the_network_explains_is_not_staleness():
    assert not searched_once([0.6, 0.8], [0.6, 0.9], [0.61, 0.91])
    assert not searched_once([0.6, 0.8], [0.6, 0.9])


def edges(aurocs, supervisor="odin", name="epsilon", values=EPSILONS):
    evidence = run([0.8], {(supervisor, "svhn"): [0.9]}, size=50)
    tune(evidence, "e10", aurocs, supervisor=supervisor, name=name, values=values)
    specs = [spec(supervisor, **{name: values})]
    return findings(evidence, "grid_edge", specs=specs, candidate=ships(supervisor, "e10"))


def test_a_choice_at_the_edge_of_its_grid():
    (found,) = edges([0.8, 0.85, 0.9])
    assert (found.severity, found.numbers) == ("medium", {"epsilon": 0.003, "auroc_gain": 0.05})
    assert "largest `epsilon`" in found.text
    assert "smallest `epsilon`" in edges([0.9, None, 0.8])[0].text


def test_a_steady_slope_on_a_fine_grid_is_still_rising():
    steps = range(21)
    (found,) = edges([0.8 + k * 0.0005 for k in steps], values=tuple(k / 5000 for k in steps))
    assert found.severity == "medium"


def test_a_flat_edge_is_only_noted():
    assert edges([0.8, 0.9, 0.9001])[0].severity == "info"


def test_no_edge_inside_the_grid_or_where_no_wider_grid_exists():
    assert not edges([0.8, 0.9, 0.8])
    assert not edges([0.9, 0.8, 0.7], "openmax", "alpha", (1, 5, 10))
    assert not edges([0.7, 0.8, 0.9], "openmax", "alpha", (1, 5, 10))
    assert not edges([0.7, 0.9], "openmax", "score", ("known", "unknown"))
    assert edges([0.7, 0.8, 0.9], "openmax", "alpha", (1, 3, 5))
