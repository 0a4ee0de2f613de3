"""A short, seeded run of benchmarks/false_passes.py."""

import pytest

from benchmarks.false_passes import (
    BOOTSTRAPPED,
    QUANTITIES,
    SCENARIOS,
    breaks_promise,
    simulate,
    true_rates,
    truths,
)

TRIALS = {quantity: 25 if quantity in BOOTSTRAPPED else 80 for quantity in QUANTITIES}
SIZES = (200, 1000, 100, 200, 50, 200, 200)


@pytest.fixture(scope="module")
def cells():
    return [
        simulate(scenario, size, TRIALS, population=100_000)
        for scenario, size in zip(SCENARIOS, SIZES, strict=True)
    ]


def pooled(cells, quantity, outcome):
    return sum(cell[quantity][outcome] for cell in cells) / len(cells)


@pytest.mark.parametrize("outcome", ["false pass", "false fail"])
@pytest.mark.parametrize("quantity", QUANTITIES)
def test_a_true_value_on_the_limit_is_rarely_decided(cells, quantity, outcome):
    assert pooled(cells, quantity, outcome) <= 0.05
    for scenario, cell in zip(SCENARIOS, cells, strict=True):
        rate = cell[quantity][outcome]
        assert not breaks_promise(rate, TRIALS[quantity], looks=len(cells)), scenario.name


@pytest.mark.parametrize("quantity", QUANTITIES)
def test_the_same_samples_catch_out_the_point_estimate(cells, quantity):
    trials = TRIALS[quantity] * len(cells)
    assert breaks_promise(pooled(cells, quantity, "point"), trials, looks=1)


@pytest.mark.parametrize("quantity", ["accuracy", "auroc", "cov10", "miss_rate", "drop(auroc)"])
def test_a_true_value_well_inside_the_limit_passes(cells, quantity):
    assert cells[0][quantity]["power"] > 0.85


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_computed_true_rates_are_those_of_the_samples(scenario):
    exact, sampled = true_rates(scenario, 50), truths(scenario, 50, 100_000)
    assert {name: sampled[name] for name in exact} == pytest.approx(exact, abs=0.005)
