import pytest
import torch

from safety_case.errors import MeasurementError
from safety_case.supervisors import Batch, FitData
from tests.supervisors.builders import fitted

NORMAL = torch.randn(20_000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def scores(tuning, members, **parameters):
    ensemble = fitted("ensemble", FitData(members=tuning), **parameters)
    members = {name: torch.as_tensor(x, dtype=torch.float64) for name, x in members.items()}
    return ensemble.score(Batch(torch.empty(0), members=members))


@pytest.mark.parametrize(("combine", "expected"), [("mean", [0, 1.5]), ("max", [1, 3])])
def test_members_count_alike_whatever_their_units(combine, expected):
    tuning = {"small": NORMAL / 1000, "large": 5000 + 100 * NORMAL}
    found = scores(tuning, {"small": [0.001, 0], "large": [4900, 5300]}, combine=combine)
    assert found.tolist() == pytest.approx(expected, abs=0.1)


def test_a_skewed_member_is_centred_on_its_median():
    found = scores({"skewed": NORMAL.exp()}, {"skewed": [0.193, 1, 5.18]})
    assert found.tolist() == pytest.approx([-1.645, 0, 1.645], abs=0.05)


@pytest.mark.parametrize("tuning", [NORMAL, NORMAL[:2], NORMAL.round().clamp(min=0)])
def test_the_order_is_kept_far_beyond_the_tuning_scores(tuning):
    rising = [-1e12, -1e6, -50, -1, 0, 0.1, 1, 50, 51, 1e6, 1e12]
    assert (scores({"one": tuning}, {"one": rising}).diff() > 0).all()


@pytest.mark.parametrize(
    ("tuning", "reason"),
    [
        ({}, "needs `members`"),
        ({"one": NORMAL[:1]}, "raise `data.split.tune`"),
        ({"one": torch.ones(9)}, "`one` gives nearly all tuning inliers the same score"),
        ({"one": torch.tensor([1, 2, torch.nan])}, "`one` has a score that is not finite"),
        ({"one": NORMAL, "two": NORMAL}, "lacks the scores of its member `two`"),
    ],
)
def test_an_unusable_member_is_named(tuning, reason):
    with pytest.raises(MeasurementError, match=reason):
        scores(tuning, {"one": [0]})
