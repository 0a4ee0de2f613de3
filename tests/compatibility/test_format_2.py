"""Bundles of format 2, and a ledger. Mend the code, never these files."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import safety_case

BUNDLES = Path(__file__).parent / "format_2" / "bundles"
PROJECT = Path(__file__).parent / "format_1_variety"
DECISIONS = {"own_code": "release", "odin": "release", "appended": "conditional"}
DECISIONS |= {"looks": "release", "exported": "release"}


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


def test_its_ledger_still_knows_the_samples_and_the_looks(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(shutil.copytree(BUNDLES.with_name("looks"), tmp_path / "looks"))
    before = Path("ledger.jsonl").read_bytes()
    results = safety_case.run("looks.yaml", ledger="ledger.jsonl")
    assert (results.decision, results.looks.number, results.looks.blocked) == ("release", 2, 1)
    assert Path("ledger.jsonl").read_bytes() == before
