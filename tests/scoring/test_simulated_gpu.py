"""Whole runs on a stand-in that refuses mixed devices, counts memory and may lack float64."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from safety_case.data.images.decoding import Decoder
from safety_case.errors import InputError
from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.checkpoint.network_outputs import NetworkOutputs
from safety_case.scoring.schedule import bar, head_start
from safety_case.supervisors.methods.features.knn import Knn
from tests.data.builders import save_files
from tests.scoring.projects import (
    INLIERS,
    KNN,
    ODIN,
    ODIN_GRID,
    OPENMAX,
    PLAIN_NETWORK,
    SCORED,
    TRAIN,
    assert_same,
    at,
    coloured,
)
from tests.simulated import simulated

FITTED = {"knn": KNN | {"k": [3, 5, 500]}, "vim": "vim", "mahalanobis": "mahalanobis"}


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_every_kind_of_supervisor_scores_as_on_the_cpu(series, monkeypatch, device):
    series.write("net.py", PLAIN_NETWORK)
    series.model["rewrite"] = True
    series.supervisors |= FITTED | {"odin": ODIN_GRID, "openmax": OPENMAX, "react": "react"}
    series.supervisors["both"] = {"method": "ensemble", "members": ["baseline", "vim"]}
    expected = series.score()
    with simulated(monkeypatch, device) as gpu:
        evidence = series.score(device=device)
    assert_same(expected, evidence, tolerance=1e-4)
    assert evidence.device.startswith(device) and "conv2d" in gpu.operations
    assert ({"linalg_eigh", "normalize", "topk"} <= gpu.operations) == (device == "cuda")


def test_the_batch_follows_the_free_memory(project, monkeypatch):
    largest = []
    for memory in (1 << 16, 1 << 17, 1 << 30):
        with simulated(monkeypatch, "cuda", memory):
            evidence = project.score(device="cuda:0", cache=project.folder / str(memory))
        assert at(evidence).error is None
        assert evidence.network_passes == SCORED, "no batch was tried and given up"
        largest.append(max(images for _, images, _ in project.log()))
    assert largest[0] < largest[1] < largest[2]


def test_a_fit_too_large_for_the_device_is_made_on_the_cpu(project, monkeypatch):
    project.images("train", *coloured(6000, 0))
    project.supervisors |= {"mahalanobis": "mahalanobis", "knn": KNN}
    expected = at(project.score()).pairs["mahalanobis"].scores["far"]
    with simulated(monkeypatch, "cuda", 1 << 18) as gpu:
        monkeypatch.setattr("safety_case.scoring.checkpoint.blocks.BLOCK_ROWS", 500)
        gpu.memory = 100_000
        pairs = at(project.score(device="cuda:0")).pairs
    np.testing.assert_allclose(pairs["mahalanobis"].scores["far"], expected, rtol=1e-3)
    assert "has no room for what `knn` has learnt" in pairs["knn"].errors["far"]


def test_held_images_make_way_for_a_fitted_state(project, monkeypatch):
    moved, evicted = Feeder.moved, []

    def when_full(feeder, what, tensors):
        if "bank" in tensors:
            tensors, gpu.memory = {key: one.cpu() for key, one in tensors.items()}, gpu.used
            evicted.append(gpu.used)
        result = moved(feeder, what, tensors)
        gpu.memory = 1 << 30
        return result

    project.supervisors["knn"] = KNN
    expected = project.score()
    monkeypatch.setattr(Feeder, "moved", when_full)
    with simulated(monkeypatch, "cuda") as gpu:
        assert_same(expected, project.score(device="cuda"), tolerance=1e-4)
    assert evicted


def test_a_halved_batch_grows_again_once_memory_is_free(monkeypatch):
    with simulated(monkeypatch, "cuda", 1000) as gpu:
        feeder, sizes = Feeder(gpu.device), []

        def work(size):
            torch.empty(size, device=gpu.device)
            sizes.append(size)

        for gpu.memory in (1000, 1100, 5000):
            feeder.within_memory("work", 1024, work)
    assert sizes == [128, 128, 1024]


def test_a_busy_gpu_is_passed_over_unless_it_was_named(project, monkeypatch, capsys):
    def second_is_busy(device):
        if device.index in busy:
            raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\n...")
        return 1 << 30, 1 << 30

    with simulated(monkeypatch, "cuda"), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(torch.cuda, "mem_get_info", second_is_busy)
        busy = {1}
        assert project.score(device="cuda").device == "cuda (simulated)"
        assert "`cuda:1` cannot be used: CUDA error" in capsys.readouterr().err
        with pytest.raises(InputError, match=r"`cuda:1` cannot be used: .* busy"):
            project.score(device="cuda:0,cuda:1")
        busy = {0, 1}
        assert project.score(device="auto").device == "cpu"
        with pytest.raises(InputError, match="Wait until it is free"):
            project.score(device="cuda")


@pytest.mark.parametrize(("others", "early"), [({}, INLIERS + TRAIN), ({"odin": ODIN}, TRAIN)])
def test_sets_are_scored_while_the_next_folder_is_decoded(project, monkeypatch, others, early):
    images = project.read("far")[0]
    save_files(project.folder / "far", [f"{row}.png" for row in range(len(images))], images)
    project.data["ood"] = {"far": {"path": "far"}}
    project.model["input"] |= {"size": 6}
    project.supervisors |= {"knn": KNN} | others
    expected = project.score(cache=project.folder / "other")
    filled, fill, survey, seen = threading.Event(), NetworkOutputs.fill_cache, Decoder.survey, []

    def noted(outputs, block):
        fill(outputs, block)
        if block.dataset == "train":
            filled.set()

    def slow(decoder, *args):
        if decoder.title == "far":
            assert filled.wait(60)
            seen.append(project.passes())
        return survey(decoder, *args)

    monkeypatch.setattr(head_start, "DEVICE_TYPES", ("cpu",))
    monkeypatch.setattr(NetworkOutputs, "fill_cache", noted)
    monkeypatch.setattr(Decoder, "survey", slow)
    evidence = project.score()
    assert seen == [early] and evidence.network_passes == expected.network_passes
    assert_same(expected, evidence)


def test_the_bar_gives_knn_the_share_of_the_time_that_it_takes(project, monkeypatch):
    """On a clock of its own: a pass takes 10 microseconds, and knn 40 for each sample."""
    clock, shares, sweep = [0.0], [], Knn.sweep.__func__
    project.images("train", *coloured(2000, 0))
    project.images("far", *coloured(3000, 4))
    project.supervisors["knn"] = KNN

    def slow(cls, fitted, batch, *, fast):
        clock[0] += 4e-5 * len(batch.logits)
        return sweep(cls, fitted, batch, fast=fast)

    @contextmanager
    def progress(description, total):
        steps = shares if description == "Scoring checkpoints" else []
        yield lambda amount: steps.append((amount / total, now()))

    def now():
        return clock[0] + 1e-5 * project.passes()

    monkeypatch.setattr(Knn, "sweep", classmethod(slow))
    monkeypatch.setattr(bar, "monotonic", now)
    project.score(progress=progress, batch_size=100)
    steps, moments = np.array(shares).T
    assert np.abs(steps.cumsum() - moments / moments[-1]).max() < 0.05
