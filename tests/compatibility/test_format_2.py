"""Bundles of format 2, on the files of `format_1_variety`. Mend the code, never these bundles."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import safety_case

BUNDLES = Path(__file__).parent / "format_2" / "bundles"
PROJECT = Path(__file__).parent / "format_1_variety"
DECISIONS = {"own_code": "release", "odin": "release", "appended": "conditional"}


@pytest.mark.parametrize("name", DECISIONS)
def test_it_opens_and_verifies_as_released(name):
    found = safety_case.verify(BUNDLES / name, require_release=True)
    assert found.ok, found.problems
    assert safety_case.open_bundle(BUNDLES / name).decision == DECISIONS[name]


@pytest.mark.parametrize("name", ["own_code", "odin"])
def test_its_guard_knows_the_assessed_network_and_no_other(name):
    parts = runpy.run_path(str(PROJECT / "parts.py"))
    model = parts["build"]()
    model.load_state_dict(torch.load(PROJECT / "weights.pt"))
    own = {"supervisors": {"own": parts["FromMean"]}, "transform": parts["gamma"]}
    own = own if name == "own_code" else {}
    guard, results = (
        safety_case.load_guard(BUNDLES / name, model, **own),
        safety_case.open_bundle(BUNDLES / name),
    )
    images = np.load(PROJECT / "test.npz")["images"][[int(one) for one in results.samples()]]
    assert np.array_equal(guard(images).accepted, results.scores() < guard.threshold)
    model[2] = torch.nn.LeakyReLU(0.1)
    with pytest.raises(safety_case.SafetyCaseError, match="not the network that was assessed"):
        safety_case.load_guard(BUNDLES / name, model, **own)
