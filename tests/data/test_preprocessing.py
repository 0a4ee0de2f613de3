import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

from safety_case.case.sections.models import Input
from safety_case.data.images.pictures import fingerprint, from_array, from_pil
from safety_case.data.images.preprocessing import prepare
from safety_case.errors import InputError
from tests.data.builders import images, inliers, pixels, refusal, save_files


def test_a_checkerboard_becomes_grey_and_the_method_is_recorded(tmp_path):
    board = (np.indices((64, 64)).sum(axis=0) % 2 * 255).astype(np.uint8)
    save_files(tmp_path / "d", ["a.png"], [board])
    found = inliers(tmp_path, path="d").pixels(Input(size=32))
    assert np.abs(found.array() - 127.5).max() < 3
    assert "32 x 32 with Pillow's bilinear filter" in found.description


@pytest.mark.parametrize("shape", [(37, 61, 3), (90, 33, 3), (20, 20)])
@pytest.mark.parametrize(
    ("spec", "steps"),
    [
        ({"size": [16, 24]}, [transforms.Resize((16, 24))]),
        ({"size": 21, "resize": 26}, [transforms.Resize(26), transforms.CenterCrop(21)]),
        (
            {"size": [9, 20], "resize": [30, 25], "interpolation": "bicubic"},
            [transforms.Resize((30, 25), Image.BICUBIC), transforms.CenterCrop((9, 20))],
        ),
        ({"size": 12, "channels": 1}, [transforms.Grayscale(), transforms.Resize((12, 12))]),
    ],
)
def test_pixels_equal_those_of_torchvision(shape, spec, steps):
    picture = images(1, shape=shape)[0]
    image = Image.fromarray(picture)
    expected = transforms.Compose([*steps, transforms.PILToTensor()])(image.convert("RGB")).numpy()
    for given in (image, picture, picture / 255):
        assert np.array_equal(
            prepare(
                from_pil(given) if isinstance(given, Image.Image) else from_array(given),
                Input(**spec),
            ),
            expected,
        )
    shaded = prepare(from_array(picture / 255 * 0.999), Input(**spec))
    assert shaded.dtype == np.float32
    assert np.abs(shaded - expected / 255).mean() < 0.003


def transformed(folder, expression):
    prelude = "import torch\nfrom torchvision.transforms import *\n"
    (folder / "steps.py").write_text(f"{prelude}step = {expression}\n")
    np.save(folder / "a.npy", images(3))
    return pixels(inliers(folder, path="a.npy"), Input(transform="steps.py:step"))


def test_a_transform_is_applied_and_an_edit_of_it_is_seen(tmp_path):
    for shift in (1, 2):
        found = transformed(tmp_path, f"lambda image: ToTensor()(image) - {shift}")
        np.testing.assert_allclose(found, images(3) / 255 - shift, atol=1e-6)


def test_a_setting_that_a_transform_reads_is_seen(tmp_path, monkeypatch):
    step = "lambda image: ToTensor()(image) - int(__import__('os').environ['SHIFT'])"
    for shift in (1, 2):
        monkeypatch.setenv("SHIFT", str(shift))
        np.testing.assert_allclose(transformed(tmp_path, step), images(3) / 255 - shift, atol=1e-6)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("lambda image: image", "C x H x W float tensor"),
        ("lambda image: ToTensor()(image).permute(1, 2, 0)", "C x H x W float tensor"),
        ("lambda image: ToTensor()(image) / 0", "NaN or infinite"),
        ("lambda image: torch.rand(3, 4, 4)", "another result each time"),
        ("lambda: 0", "raised TypeError"),
    ],
)
def test_a_faulty_transform_is_refused(tmp_path, expression, said):
    with pytest.raises(InputError, match=said):
        transformed(tmp_path, expression)


@pytest.mark.parametrize(
    ("options", "spec"),
    [
        ({}, {"interpolation": "bilinear"}),
        ({"progressive": True, "subsampling": 1}, {"interpolation": "bicubic"}),
        ({"subsampling": 0, "optimize": True}, {"interpolation": "lanczos", "channels": 1}),
        ({"keep_rgb": True}, {"interpolation": "nearest"}),
    ],
)
def test_large_photographs_get_pillows_pixels_in_their_order(tmp_path, options, spec):
    (tmp_path / "d").mkdir()
    files = [tmp_path / f"d/{number}.jpg" for number in range(7)]
    for number, file in enumerate(files):
        grain = Image.fromarray(images(1, number, (90, 70, 3))[0])
        grain.resize((701 + number, 1003 - 37 * number), Image.NEAREST).save(file, **options)
    found, spec = inliers(tmp_path, path="d"), Input(size=[33, 50], **spec)
    for row, file in enumerate(files):
        image, method = Image.open(file), Image.Resampling[spec.interpolation.upper()]
        assert found.samples.fingerprints[row].tobytes() == fingerprint(np.asarray(image))
        expected = image.convert("RGB" if spec.channels == 3 else "L").resize((50, 33), method)
        assert np.array_equal(pixels(found, spec)[row], np.atleast_3d(expected))
    files[5].write_bytes(files[5].read_bytes()[:-999])
    assert "5.jpg: the image cannot be read" in refusal(tmp_path, path="d")


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos", "nearest"])
@pytest.mark.parametrize(("shape", "size"), [((601, 1007), 20), ((901, 655), 9), ((1103, 499), 37)])
def test_the_crop_of_a_large_image_equals_torchvisions(method, shape, size):
    picture, mode = images(1, shape=(*shape, 3))[0], transforms.InterpolationMode(method)
    steps = [transforms.Resize(53, mode), transforms.CenterCrop(size), transforms.PILToTensor()]
    expected = transforms.Compose(steps)(Image.fromarray(picture))
    found = prepare(picture, Input(resize=53, size=size, interpolation=method))
    assert np.array_equal(found, expected)
