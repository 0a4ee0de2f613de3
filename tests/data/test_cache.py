import errno
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from safety_case.case.sections.models import Input
from safety_case.data.images import store
from safety_case.data.sets import OpenedSets
from safety_case.data.sources import folders
from safety_case.errors import InputError, SafetyCaseError
from tests.data.builders import images, inliers, opened, pixels, save_files, sets, write_case

NAMES = [f"{number}.bmp" for number in range(6)]
SOURCE = {"path": "d"}


@pytest.fixture
def stored(tmp_path):
    return save_files(tmp_path / "d", NAMES)


@pytest.fixture
def decoded(monkeypatch):
    files, read_file = [], folders.read_file
    monkeypatch.setattr(folders, "read_file", lambda *a: files.append(a[0]) or read_file(*a))
    return files


def test_images_are_decoded_once_for_all_models_and_runs(tmp_path, stored, decoded):
    inputs = [{"size": 4}, {"size": 5, "mean": 0.5}]
    ood = {"fog": {"corruption": "fog"}}
    for _ in range(2):
        for found in sets(tmp_path, inputs, in_distribution=SOURCE, ood=ood).values():
            small, large = (found.pixels(Input(**spec)) for spec in inputs)
            assert small.digest != large.digest
            assert pickle.loads(pickle.dumps(large)) == found.pixels(Input(size=5))
            assert found.thumbnail(2).startswith(b"\x89PNG")
    assert len(decoded) == len(NAMES)


@pytest.mark.parametrize("name", ["d/3.bmp", "a.npy"])
def test_an_image_replaced_with_the_same_size_and_date_is_a_miss(tmp_path, stored, name):
    np.save(tmp_path / "a.npy", stored)
    file, path = tmp_path / name, name.split("/")[0]
    before = inliers(tmp_path, path=path)
    digest, status = before.pixels(Input()).digest, file.stat()
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = inliers(tmp_path, path=path)
    assert after.samples.digest != before.samples.digest
    assert after.pixels(Input()).digest != digest


def test_a_file_that_changes_after_the_set_is_opened_is_not_cached(tmp_path, stored):
    found = inliers(tmp_path, **SOURCE)
    save_files(tmp_path / "d", NAMES, seed=1)
    with pytest.raises(InputError, match="changed while it was being read"):
        found.pixels(Input())
    save_files(tmp_path / "d", NAMES)
    assert (pixels(inliers(tmp_path, **SOURCE)) == stored).all()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content, other: b"",
        lambda content, other: content[:-40],
        lambda content, other: content[:140] + bytes([content[140] ^ 1]) + content[141:],
        lambda content, other: other,
    ],
)
def test_a_damaged_entry_is_made_again(tmp_path, stored, damage):
    clean = inliers(tmp_path, **SOURCE)
    pixels(clean)
    entries = {path: path.read_bytes() for path in (tmp_path / "cache").rglob("*.npy")}
    for path, other in zip(entries, np.roll(list(entries), 1), strict=True):
        path.write_bytes(damage(entries[path], entries[other]))
    again = inliers(tmp_path, **SOURCE)
    assert again.samples.digest == clean.samples.digest
    assert (pixels(again) == stored).all()


def test_a_full_disk_stops_the_run_and_leaves_nothing(tmp_path, stored, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail)
        with pytest.raises(SafetyCaseError, match=r"cache cannot be written: No space left"):
            opened(tmp_path, in_distribution=SOURCE)
    assert not list((tmp_path / "cache/decoded").iterdir())
    assert (pixels(inliers(tmp_path, **SOURCE)) == stored).all()


def test_a_kill_leaves_no_entry_and_its_scratch_file_is_swept(tmp_path):
    script = (
        "import os, sys, pathlib, numpy\nfrom safety_case.data.images.store import EntryWriter\n"
        "EntryWriter(pathlib.Path(sys.argv[1])).append(numpy.zeros(99999, 'u1'))\nos._exit(9)"
    )
    entry = tmp_path / "entry.npy"
    assert subprocess.run([sys.executable, "-c", script, entry]).returncode == 9
    assert store.verified(entry) is None
    (scratch,) = tmp_path.iterdir()
    os.utime(scratch, (0, 0))
    writer = store.EntryWriter(entry)
    writer.append(np.ones(3, np.uint8))
    writer.commit()
    assert list(tmp_path.iterdir()) == [entry]


def test_runs_side_by_side_agree(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", images=images(300))
    case = write_case(tmp_path, in_distribution={"path": "a.npz"})

    def run(_):
        return pixels(OpenedSets(case, cache=tmp_path / "cache").sets["in_distribution"])

    with ThreadPoolExecutor(4) as pool:
        assert all((found == images(300)).all() for found in pool.map(run, range(4)))
    assert not list(tmp_path.rglob("*.partial"))
