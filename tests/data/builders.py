"""Small data sets, and cases that point at them."""

import json

import numpy as np
from PIL import Image

from safety_case.case.loading import load_case
from safety_case.case.sections.models import Input
from safety_case.data.sets import OpenedSets

AS_IS = Input()
NOISE = {"generator": "uniform_noise", "count": 4, "seed": 99, "size": 8}


def images(count, seed=0, shape=(8, 6, 3)):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), dtype=np.uint8)


def scenes(count, seed=0, side=32):
    """Smooth pictures, which survive resizing and compression as photographs do."""
    small = images(count, seed, (8, 8, 3))
    return np.stack([Image.fromarray(one).resize((side, side), Image.BICUBIC) for one in small])


def save_files(folder, names, pictures=None, seed=0):
    pictures = images(len(names), seed) if pictures is None else pictures
    for name, picture in zip(names, pictures, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)
    return pictures


def write_case(folder, inputs=({},), **data):
    (folder / "net.py").write_text("def build(): ...\n")
    case = {
        "safety_case": 1,
        "models": {f"m{n}": {"factory": "net.py:build", "input": i} for n, i in enumerate(inputs)},
        "data": {"ood": {"noise": NOISE}, **data},
        "supervisors": {"baseline": {"method": "baseline"}},
        "requirements": [{"id": "R", "check": "auroc >= 0.6"}],
    }
    (folder / "case.yaml").write_text(json.dumps(case, indent=1))
    return load_case(folder / "case.yaml")


def opened(folder, inputs=({},), **data):
    return OpenedSets(write_case(folder, inputs, **data), cache=folder / "cache")


def sets(folder, inputs=({},), **data):
    result = opened(folder, inputs, **data)
    assert result.errors == {}
    return result.sets


def inliers(folder, **source):
    return sets(folder, in_distribution=source)["in_distribution"]


def refusal(folder, **source):
    result = opened(folder, in_distribution=source)
    assert "in_distribution" not in result.sets
    return result.errors["in_distribution"]


def pixels(image_set, spec=AS_IS):
    return np.array(image_set.pixels(spec).array()).transpose(0, 2, 3, 1)


def labelled(image_set):
    samples = image_set.samples
    return dict(zip(samples.names.tolist(), samples.labels.tolist(), strict=True))
