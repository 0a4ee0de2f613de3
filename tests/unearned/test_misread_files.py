"""Checkpoints that `last` could pass over, and outliers that could be read too dark."""

import numpy as np
import pytest
import torch
from PIL import Image

from safety_case import CaseError
from tests.unearned.teams import check_of, kinds, weights


def save(team, *names):
    (team.folder / "epoch_1.pt").unlink()
    team.model["checkpoints"] = list(names)
    for seed, name in enumerate(names):
        (team.folder / name).parent.mkdir(exist_ok=True)
        torch.save(weights(seed), team.folder / name)


@pytest.mark.parametrize(
    "names",
    [
        ("best_epoch_7.pt", "last.pt"),
        ("version_0/epoch=29.pt", "version_1/epoch=9.pt"),
        ("stage1_epoch_30.pt", "stage2_epoch_5.pt"),
    ],
)
def test_last_is_refused_where_another_file_seems_later(team, names):
    save(team, *names)
    with pytest.raises(CaseError, match=f"`last` cannot be told: .*{names[1]} may be later"):
        team.run()


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (("final.pt", "epoch_20.pt"), True),
        (("best.pt", "epoch_20.pt"), False),
        (("epoch_19_step_900.pt", "epoch_20.pt"), False),
        (("version_0/epoch_9.pt", "version_1/epoch_20.pt"), False),
    ],
)
def test_otherwise_a_finding_names_what_it_passed_over(team, names, said):
    save(team, *names)
    results = team.run()
    assert results.candidate.checkpoint == "epoch_20"
    assert ("undated_checkpoint" in kinds(results, "high")) == said


def test_one_odd_file_or_a_stuck_pixel_does_not_hide_twelve_bits(team):
    (team.folder / "deep").mkdir()
    for row, image in enumerate(np.random.default_rng(0).integers(0, 4096, (40, 6, 6), np.uint16)):
        image[0, 0] = 65535
        Image.fromarray(image).save(team.folder / f"deep/{row}.png")
    Image.new("L", (6, 6), 255).save(team.folder / "deep/0.png")
    team.data["ood"]["grey"] = {"path": "deep"}
    assert "Declare their scale" in check_of(team.run(), "misses").message
