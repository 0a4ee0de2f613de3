import tracemalloc

import numpy as np
import pytest

from safety_case.case.sections.models import Input
from tests.data.builders import images, inliers, pixels, refusal, sets

CLEAN = images(10)
LABELS = np.arange(10) % 3


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (CLEAN, {}),
        (CLEAN.transpose(0, 3, 1, 2), {}),
        (np.asfortranarray(CLEAN), {}),
        (CLEAN / 255, {}),
        ((CLEAN / 255).astype(np.float16), {}),
        ((CLEAN / 255).astype(">f4"), {}),
        (CLEAN.astype(np.float32), {}),
        (CLEAN.astype(np.int64), {}),
        (CLEAN.astype(np.uint16) * 257, {}),
        (np.concatenate([CLEAN, CLEAN[..., :1]], axis=3), {}),
        (CLEAN / 127.5 - 1, {"pixel_range": [-1, 1]}),
        (CLEAN.astype(np.uint16), {"pixel_range": [0, 255]}),
    ],
)
def test_every_encoding_gives_the_clean_images(tmp_path, save, stored, options):
    np.savez(tmp_path / "clean.npz", images=CLEAN, labels=LABELS)
    save(tmp_path / "a.npz", images=stored, labels=LABELS)
    found = inliers(tmp_path, path="a.npz", **options)
    assert (pixels(found) == CLEAN).all()
    assert found.samples.digest == inliers(tmp_path, path="clean.npz").samples.digest


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"X": CLEAN, "y": LABELS[:, None]}, {}),
        ({"arr_0": CLEAN, "arr_1": LABELS.astype(float)}, {}),
        ({"crops": CLEAN, "targets": np.eye(3)[LABELS]}, {}),
        (
            {"x_train": ~CLEAN, "y_train": LABELS * 0, "x_test": CLEAN, "y_test": LABELS},
            {"split": "test"},
        ),
        ({"images": CLEAN, "classes": np.array(list("abc"))[LABELS]}, {"label": "classes"}),
        ({"a": ~CLEAN, "b": CLEAN, "sign": LABELS}, {"array": "b", "label": "sign"}),
        ({"images": CLEAN, "labels": np.array(["ant", "bee", "cat"])[LABELS]}, {}),
    ],
)
def test_arrays_are_found_by_their_usual_names(tmp_path, arrays, options):
    np.savez(tmp_path / "a.npz", **arrays)
    found = inliers(tmp_path, path="a.npz", limit=7, **options)
    assert (pixels(found) == CLEAN[:7]).all()
    assert found.samples.labels.tolist() == LABELS[:7].tolist()
    assert not found.samples.named


def test_npy_with_its_labels_beside_it(tmp_path):
    np.save(tmp_path / "x.npy", CLEAN[..., 0])
    np.save(tmp_path / "y.npy", LABELS)
    found = inliers(tmp_path, path="x.npy", annotations="y.npy")
    assert (pixels(found, Input(channels=1)) == CLEAN[..., :1]).all()
    assert found.samples.labels.tolist() == LABELS.tolist()


def test_further_arrays_give_names_groups_and_slices(tmp_path):
    names, weather = [f"f{n}" for n in range(10)], ["sun", "rain"] * 5
    more = {"names": names, "groups": np.arange(10) // 2, "weather": weather}
    np.savez(tmp_path / "a.npz", images=CLEAN, labels=LABELS, classes=list("cab"), **more)
    samples = inliers(tmp_path, path="a.npz").samples
    assert (samples.named, samples.names.tolist(), samples.classes) == (True, names, tuple("cab"))
    assert samples.groups.tolist() == list("0011223344")
    assert samples.annotations["weather"].tolist() == weather


def test_a_shape_that_could_be_either_order_needs_the_option(tmp_path):
    stored = images(4, shape=(3, 9, 3))
    np.save(tmp_path / "a.npy", stored)
    assert "`channel_order: first`" in refusal(tmp_path, path="a.npy")
    assert (pixels(inliers(tmp_path, path="a.npy", channel_order="last")) == stored).all()
    first = pixels(inliers(tmp_path, path="a.npy", channel_order="first"))
    assert (first == stored.transpose(0, 2, 3, 1)).all()


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"images": CLEAN / 60 - 2}, "normalised already"),
        ({"images": CLEAN / 7}, "pixel_range"),
        ({"images": CLEAN // 16 * 1.0}, "pixel_range"),
        ({"images": CLEAN, "labels": CLEAN[..., 0]}, "one for each of 10 images"),
        ({"images": CLEAN.astype(np.uint16)}, "pixel_range"),
        (
            {"images": np.where(np.arange(10)[:, None, None, None] == 6, np.nan, CLEAN / 255)},
            "image 6",
        ),
        ({"images": CLEAN.reshape(10, -1)}, "N x H x W x C"),
        ({"images": CLEAN[0]}, "N x H x W x C"),
        ({"images": CLEAN.astype(object)}, "type object"),
        ({"images": CLEAN[:0]}, "empty"),
        ({"a": CLEAN, "b": CLEAN}, "`array`"),
        ({"images": CLEAN, "labels": LABELS[:9]}, "10 images"),
        ({"images": CLEAN, "labels": LABELS.astype(object)}, "Python objects"),
        ({"images": CLEAN, "labels": np.ones((10, 3))}, "one-hot"),
        ({"images": CLEAN, "labels": LABELS - 1}, "label -1"),
        ({"images": CLEAN, "labels": LABELS / 4}, "0.25"),
    ],
)
def test_doubtful_arrays_are_refused(tmp_path, arrays, said):
    np.savez(tmp_path / "a.npz", **arrays)
    message = refusal(tmp_path, path="a.npz")
    assert said in message
    assert "case.yaml:" in message


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
@pytest.mark.parametrize("kept", [0, 20, 700])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    (np.save if name == "a.npy" else np.savez_compressed)(tmp_path / name, CLEAN)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    assert f"{name} is damaged" in refusal(tmp_path, path=name)


def test_fine_shades_are_kept_and_widen_the_rows_before_them(tmp_path):
    stored = (CLEAN / 255).astype(np.float32)
    stored[5] = 0.12345
    np.save(tmp_path / "a.npy", stored)
    found = pixels(inliers(tmp_path, path="a.npy"))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, stored, atol=1e-7)


def test_a_compressed_file_is_never_whole_in_memory(tmp_path):
    stored = np.zeros((200, 256, 256, 3), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", images=stored)
    tracemalloc.start()
    try:
        found = sets(tmp_path, in_distribution={"path": "a.npz"})["in_distribution"]
        assert found.pixels(Input()).array().nbytes == stored.nbytes
        assert tracemalloc.get_traced_memory()[1] < stored.nbytes / 4
    finally:
        tracemalloc.stop()
