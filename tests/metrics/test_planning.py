from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from safety_case.metrics import (
    METRIC_NAMES,
    Observations,
    best_bound,
    drop_interval,
    find_metric,
    interval,
    samples_to_decide,
    verdict,
)
from tests.metrics.oracle import normal


def typical(size, gap=2.5):
    """Evenly spaced quantiles, so that the value hardly moves with the size."""
    scores = special.ndtri((np.arange(size) + 0.5) / size)
    # Errors must lean to high scores: otherwise selective risk sits on CBPL's limit everywhere.
    correct = (np.arange(size) % 2 == 0) | (scores < 0.5)
    return Observations(scores, scores + gap, correct, threshold=gap / 2)


def needed(name, obs, comparator, limit):
    metric = find_metric(name)
    return samples_to_decide(metric, obs, interval(metric, obs, 0.95), comparator, limit, 0.95)


def test_one_percent_of_misses_takes_299_samples_or_groups():
    obs = Observations(outliers=np.ones(50), threshold=0.0)
    assert needed("miss_rate", obs, "<=", 0.01) == 299
    assert needed("miss_rate", replace(obs, outlier_groups=np.arange(50) // 2), "<=", 0.01) == 299


@pytest.mark.parametrize("towards", [1, -1])
@pytest.mark.parametrize("name", METRIC_NAMES)
def test_the_size_named_is_about_the_one_that_decides(name, towards):
    metric, small = find_metric(name), typical(400)
    found = interval(metric, small, 0.95)
    limit = found.value + ((found.upper if towards > 0 else found.lower) - found.value) / 3
    size = needed(name, small, "<=", limit)

    def decides(count):
        larger = interval(metric, typical(count), 0.95)
        shift = found.value - larger.value
        return verdict(larger.lower + shift, larger.upper + shift, "<=", limit) != "inconclusive"

    assert decides(2 * size)
    assert not decides(size // 3)


def test_fpr95_asks_for_enough_outliers_to_place_its_threshold():
    obs = Observations(-np.arange(1.0, 1001), np.arange(20.0))
    assert 93 <= needed("fpr95", obs, "<=", 0.9) <= 160


def test_a_drop_names_a_size_too():
    metric, obs = find_metric("auroc"), normal(100)
    found = drop_interval(metric, obs, obs, 0.95, paired=True)
    assert samples_to_decide(metric, obs, found, "<=", 0.01, 0.95, form="drop") == 300


def test_no_size_is_named_for_a_decided_check_or_a_value_on_the_limit():
    obs = Observations(outliers=np.arange(100.0), threshold=10.0)
    assert needed("miss_rate", obs, "<=", 0.5) is None
    assert needed("miss_rate", obs, "<=", 0.1) is None
    assert needed("miss_rate", obs, "<=", 0.1 + 1e-9) is None


def test_the_best_bounds():
    assert best_bound(find_metric("miss_rate"), 0, 299, 0.95) == pytest.approx(0.01, abs=5e-5)
    assert best_bound(find_metric("fpr95"), 1000, 92, 0.95) == 1
    assert best_bound(find_metric("auroc"), 100, 300, 0.95) == pytest.approx(1 - np.log(20) / 100)
    assert best_bound(find_metric("auroc"), 0, 300, 0.95) == 0
    for form in ("drop", "spread"):
        found = best_bound(find_metric("auroc"), 100, 300, 0.95, form=form)
        assert found == pytest.approx(np.log(20) / 100)


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_real_data_does_not_beat_the_best_bound(name):
    metric = find_metric(name)
    best, found = best_bound(metric, 300, 300, 0.95), interval(metric, normal(300, gap=4), 0.95)
    assert found.lower <= best if metric.higher_is_better else found.upper >= best


@pytest.mark.parametrize("name", [name for name in METRIC_NAMES if "aupr" not in name])
def test_the_size_named_for_a_drop_is_about_the_one_that_decides(name):
    def measured(size):
        noise = np.random.default_rng(0).normal(0, 0.3, (2, size))
        old = normal(size, gap=2.5)
        new = replace(old, inliers=old.inliers + noise[0], outliers=old.outliers + noise[1])
        new = replace(new, correct=old.correct ^ (noise[0] > 0.7))
        return new, drop_interval(metric, old, new, 0.95, paired=True)

    def margin(size):
        found = measured(size)[1]
        return found.upper - found.value

    metric = find_metric(name)
    obs, found = measured(1000)
    room = (found.upper - found.value) / 3
    size = samples_to_decide(metric, obs, found, "<=", found.value + room, 0.95, form="drop")
    assert margin(2 * size) < room < margin(size // 3)


def test_unchanged_rates_take_299_samples_to_show_a_drop_of_one_percent():
    for form in ("drop", "spread"):
        few, enough = (
            best_bound(find_metric("accuracy"), n, 0, 0.95, form=form) for n in (298, 299)
        )
        assert enough < 0.01 < few
