"""`miou`, `map` and `map50` block on bounds, which rare classes and few groups must not fool."""

import numpy as np
import pytest

import safety_case
from benchmarks.false_passes import breaks_promise
from benchmarks.false_passes_means import LANDSCAPES, World, simulate
from safety_case.metrics import (
    Observations,
    drop_interval,
    find_metric,
    interval,
    samples_to_decide,
    spread_interval,
)
from safety_case.metrics.bounds import class_means
from safety_case.metrics.estimates import MeanIou
from tests.unearned.products import check

WORLDS = {one.name: one for one in LANDSCAPES}
MIOU, MAP50 = find_metric("miou"), find_metric("map50")


@pytest.fixture(autouse=True)
def _small_worlds(monkeypatch):
    monkeypatch.setattr("benchmarks.false_passes_means.POPULATION", 3000)


@pytest.mark.parametrize("name", ["rare classes", "rare crowd that fails", "unequal drives"])
def test_a_true_value_on_the_limit_rarely_passes(name):
    rates = simulate(WORLDS[name], 60, {"miou": 30, "map50": 30})
    for quantity, found in rates.items():
        assert not breaks_promise(found["false pass"], 30, looks=1), quantity
        assert found["point"] > 0.2, quantity


def test_the_allowance_for_bias_is_what_keeps_many_small_classes_from_passing(monkeypatch):
    def false_passes():
        return simulate(WORLDS["many small classes"], 600, {"map50": 12})["map50, value"]

    assert false_passes()["false pass"] == 0
    monkeypatch.setattr(class_means, "_BIAS", 0)
    assert breaks_promise(false_passes()["false pass"], 12, looks=1)


@pytest.mark.parametrize("confidence", [0.95, 0.9999, 1 - 1e-9])
def test_on_flawless_equal_images_it_is_clopper_pearson_at_any_confidence(confidence):
    pixels = np.full((200, 3), 50)
    seen = Observations(np.arange(200.0), pool=MeanIou(pixels, pixels))
    due = (1 - confidence) ** (1 / 200)
    assert interval(MIOU, seen, confidence).lower == pytest.approx(due)
    assert drop_interval(MIOU, seen, seen, confidence, paired=True).upper == pytest.approx(1 - due)
    assert spread_interval(MIOU, [seen] * 3, confidence).upper == pytest.approx(1 - due)


def test_later_looks_widen_a_noisy_bound_and_keep_it_paired():
    world = World(LANDSCAPES[0], 300)
    old, new = (world.observed(np.arange(300), "map50", model, None) for model in (0, 1))
    levels = 0.95, 0.9975, 0.9999, 0.999999
    drops = [drop_interval(MAP50, old, new, level, paired=True) for level in levels]
    assert {one.method for one in drops} == {"half samples"}
    assert (np.diff([one.upper for one in drops]) > 0.01).all()
    assert (np.diff([interval(MAP50, new, level).lower for level in levels]) < -0.01).all()


def test_a_drop_on_few_groups_asks_for_as_many_as_any_bound_needs():
    world = World(LANDSCAPES[0], 20)
    old, new = (world.observed(np.arange(20), "map50", model, None) for model in (0, 1))
    found = drop_interval(MAP50, old, new, 0.95, paired=True)
    needed = samples_to_decide(MAP50, new, found, "<=", found.upper - 0.001, 0.95, form="drop")
    assert needed == class_means.FEWEST_GROUPS


def require(product, **keys):
    metric = "miou" if product.model["task"] == "segmentation" else "map"
    product.requirements.append({"id": "quality", "check": f"{metric} >= 0.8", **keys})


def test_it_blocks_on_its_bound_and_says_when_the_groups_are_too_few(scenes):
    require(scenes)
    results = scenes.run()
    found = check(results, "quality")
    assert (results.decision, found.rigour) == ("release", "simulated")
    assert 0.8 < found.lower < found.value
    assert safety_case.verify(results.bundle).problems == ()

    scenes.annotate(scenes.inliers, drive=lambda at: f"drive {at % 29}")
    scenes.data["split"] = "none"
    assert "cannot be shown" in scenes.warnings()
    found = check(scenes.run(), "quality")
    assert (found.verdict, found.lower) == ("inconclusive", 0)
    assert "fewer than 30 independent images or groups" in found.message


def test_a_class_without_an_object_counts_as_failed_unless_the_case_leaves_it_out(detector):
    detector.labels["known"]["categories"].append({"id": 2, "name": "tram"})
    detector.save()
    require(detector)
    detector.requirements.append({"id": "cars", "check": "map >= 0.8", "where": {"class": "car"}})
    results = detector.run()
    found = check(results, "quality")
    assert (found.verdict, found.value) == ("inconclusive", 1)
    assert "lack 1 of the 2 classes" in found.message
    assert check(results, "cars").verdict == "pass"
    detector.inliers["classes"] = ["car"]
    assert check(detector.run(), "quality").verdict == "pass"
