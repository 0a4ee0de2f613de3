"""On a real CUDA device: `make gpu`."""

import pytest
import torch

from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.checkpoint.passes import BlockPass
from safety_case.scoring.schedule import local
from tests.scoring.projects import (
    KNN,
    ODIN,
    ODIN_GRID,
    OPENMAX,
    PLAIN_NETWORK,
    SCORED,
    TRAIN,
    assert_same,
)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]


@pytest.fixture
def study(series):
    series.supervisors |= {"odin": ODIN, "openmax": OPENMAX, "knn": KNN}
    return series


def test_a_gpu_agrees_with_the_cpu_and_has_its_own_cache_entries(study):
    on_cpu, on_gpu = study.score(), study.score(device="cuda:0")
    assert study.passes() == 3 * (2 * SCORED + TRAIN)
    assert on_gpu.device.startswith("cuda (")
    assert_same(on_cpu, on_gpu, tolerance=1e-3)


def test_a_gpu_repeats_itself_exactly(study):
    study.write("net.py", PLAIN_NETWORK)
    study.model["rewrite"] = True
    study.supervisors["grid"] = ODIN_GRID
    assert_same(
        study.score(device="cuda"), study.score(device="cuda", cache=study.folder / "other")
    )


@pytest.mark.parametrize("room", [None, 0])
def test_no_batch_waits_for_the_gpu_whether_resident_or_prefetched(study, monkeypatch, room):
    expected = study.score(device="cuda:0", batch_size=16, cache=study.folder / "other")
    take = BlockPass.take

    def take_without_waiting(shared, batches):
        torch.cuda.set_sync_debug_mode("error")
        try:
            take(shared, batches)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(BlockPass, "take", take_without_waiting)
    monkeypatch.setattr(local, "Feeder", lambda device, **_: Feeder(device, room=room))
    assert_same(expected, study.score(device="cuda:0", batch_size=16))


def test_the_batch_shrinks_when_the_gpu_really_runs_out(study):
    expected = study.score(device="cuda:0")
    study.before_each_pass("if len(x) > 16:\n    x.new_empty(2**42)")
    assert_same(expected, study.score(device="cuda:0"), tolerance=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_two_gpus_share_the_checkpoints(study):
    expected = study.score(device="cuda:0")
    study.before_each_pass(
        "import pathlib\npathlib.Path(__file__).with_name(f'gpu{x.device.index}').touch()"
    )
    evidence = study.score(device="cuda:0,cuda:1")
    assert len(list(study.folder.glob("gpu[01]"))) == 2
    assert_same(expected, evidence, tolerance=1e-3)
