import io

import numpy as np
import pytest
from PIL import Image, ImageFile

from safety_case.case.sections.models import Input
from safety_case.data.images import pictures
from safety_case.data.records import SetSize
from safety_case.data.sets import check_sources
from safety_case.errors import CaseError, InputError
from tests.data.builders import (
    images,
    inliers,
    labelled,
    opened,
    pixels,
    refusal,
    save_files,
    scenes,
    sets,
    write_case,
)

RGB = images(1)[0]
GREY = RGB[..., 0]


def only_file(folder, image, name="a.png", **options):
    (folder / "d").mkdir()
    image.save(folder / "d" / name, **options)
    return pixels(inliers(folder, path="d"))[0]


def test_files_come_in_natural_order_and_clutter_is_skipped(tmp_path):
    save_files(tmp_path / "d", ["val_10.png", "val_2.JPEG", "val_1.png", "__MACOSX/x.png"])
    (tmp_path / "d/val_1.png").rename(tmp_path / "d/val_1")
    for name in (".DS_Store", "._val_2.JPEG", "Thumbs.db", "notes.txt"):
        (tmp_path / "d" / name).write_bytes(b"\0junk")
    samples = sets(tmp_path, [{"size": 8}], in_distribution={"path": "d"})[
        "in_distribution"
    ].samples
    assert samples.names.tolist() == ["val_1", "val_2.JPEG", "val_10.png"]
    assert samples.labels is None


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.fromarray(GREY), "a.png", GREY[..., None]),
        (Image.fromarray(GREY).convert("LA"), "a.png", GREY[..., None]),
        (Image.fromarray(GREY > 127), "a.png", 255 * (GREY[..., None] > 127)),
        (Image.fromarray(RGB).quantize(), "a.png", RGB),
        (Image.fromarray(np.dstack([RGB, GREY])), "a.png", RGB),
        (Image.fromarray(RGB).convert("CMYK"), "a.tif", RGB),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.png", GREY[..., None]),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.pgm", GREY[..., None]),
        (Image.fromarray((GREY / 255).astype(np.float32)), "a.tiff", GREY[..., None]),
    ],
)
def test_every_mode_is_read_rightly(tmp_path, image, name, expected):
    found = only_file(tmp_path, image, name)
    assert found.shape == RGB.shape
    assert (found == expected).all()


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    scene = scenes(1)[0]
    found = only_file(tmp_path, Image.fromarray(scene).convert("CMYK"), "a.jpg", quality=98)
    assert np.abs(found.astype(int) - scene).mean() < 3


def test_sixteen_bits_are_neither_clipped_nor_rounded(tmp_path):
    deep = np.arange(48, dtype=np.uint16).reshape(8, 6) * 80
    found = only_file(tmp_path, Image.fromarray(deep))
    np.testing.assert_allclose(found[..., 1], deep / 65535, atol=1e-7)
    twelve = pixels(inliers(tmp_path, path="d", pixel_range=[0, 4095]))
    np.testing.assert_allclose(twelve[0, ..., 1], deep / 4095, atol=1e-7)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_orientation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (only_file(tmp_path, Image.fromarray(np.rot90(RGB)), name, exif=exif) == RGB).all()


@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.ppm"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_truncated_image_is_an_error_that_names_it(tmp_path, monkeypatch, name, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    save_files(tmp_path / "d", ["a.png", name], images(2, shape=(64, 64, 3)))
    file = tmp_path / "d" / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    result = opened(tmp_path, in_distribution={"path": "d"})
    assert str(file) in result.errors["in_distribution"]
    assert list(result.sets) == ["noise"]
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_what_cannot_be_read_is_never_dropped(tmp_path):
    save_files(tmp_path / "d", ["a.png"])
    (tmp_path / "d/b.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert "b.HEIC" in refusal(tmp_path, path="d")
    (tmp_path / "d/b.HEIC").unlink()
    first, second = map(Image.fromarray, images(2))
    first.save(tmp_path / "d/b.tif", save_all=True, append_images=[second])
    assert "several frames" in refusal(tmp_path, path="d")
    (tmp_path / "d/c.png").symlink_to("gone.png")
    assert "c.png: this link leads to no file" in refusal(tmp_path, path="d")
    (tmp_path / "d/c.png").unlink()
    (tmp_path / "d/loop").symlink_to(".")
    assert "leads back" in refusal(tmp_path, path="d")


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    with (
        pytest.raises(InputError, match=r"a\.pgm: the image has more than 150,000,000 pixels"),
        pictures.strict_decoding(),
    ):
        pictures.read_file(tmp_path / "a.pgm")


def test_a_limit_takes_from_each_class_in_turn(tmp_path):
    counts = {"cat": 12, "ant": 1, "dog": 3}
    save_files(tmp_path / "d", [f"{c}/{n}.png" for c in counts for n in range(counts[c])])
    found = inliers(tmp_path, path="d", limit=6)
    assert found.samples.classes == ("ant", "cat", "dog")
    assert labelled(found) == {
        **{"ant/0.png": 0, "cat/0.png": 1, "cat/1.png": 1, "cat/2.png": 1},
        **{"dog/0.png": 2, "dog/1.png": 2},
    }


def test_divisions_are_not_taken_for_classes(tmp_path):
    save_files(tmp_path / "d", ["train/a/1.png", "test/a/2.png", "test/b/3.png"])
    assert "`split`" in refusal(tmp_path, path="d")
    assert "Did you mean `test`?" in refusal(tmp_path, path="d", split="tests")
    assert labelled(inliers(tmp_path, path="d", split="test")) == {"a/2.png": 0, "b/3.png": 1}


def test_an_inlier_beside_the_class_folders_is_an_error(tmp_path):
    save_files(tmp_path / "d", ["a/1.png", "b/2.png", "3.png"])
    assert "`3.png` lies beside" in refusal(tmp_path, path="d")


def test_images_of_different_sizes_need_an_input_size(tmp_path):
    save_files(tmp_path / "d", ["a.png", "b.png"], [RGB, images(1, shape=(300, 150, 3))[0]])
    found = inliers(tmp_path, path="d")
    with pytest.raises(InputError, match=r"`b\.png`.*`size`"):
        found.pixels(Input())
    assert pixels(found, Input(size=5)).shape == (2, 5, 5, 3)
    assert Image.open(io.BytesIO(found.thumbnail(1))).size == (48, 96)


def test_checking_counts_without_decoding_and_lists_every_problem(tmp_path):
    (tmp_path / "d").mkdir()
    for number in range(20):
        (tmp_path / f"d/{number}.png").touch()
    sizes = check_sources(write_case(tmp_path, in_distribution={"path": "d"}))
    assert sizes == {"in_distribution": SetSize(20, 16, 2, 2), "noise": SetSize(4, 4, 0, 0)}
    case = write_case(
        tmp_path,
        train={"path": "gone.npz"},
        in_distribution={"path": "d", "annotations": "gone.csv"},
        ood={"a": {"factory": "gone.py:make"}, "b": {"download": "svhn", "split": "val"}},
    )
    with pytest.raises(CaseError) as raised:
        check_sources(case)
    expected = ["gone.npz", "gone.csv", "gone.py", "`extra`"]
    assert all(a in b for a, b in zip(expected, raised.value.problems, strict=True))
