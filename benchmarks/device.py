"""Times reading, knn and whole runs on one device, each beside its baseline, on generated data.

python benchmarks/device.py [--device cuda] [ROW ...]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from safety_case.case.loading import load_case
from safety_case.data.images.cores import cores
from safety_case.data.sets import OpenedSets
from safety_case.models import devices
from safety_case.models.precision import exact_arithmetic

TURNS = 3
CAMERAS = {"12 megapixels": ((4000, 3000), 24), "2 megapixels": ((1920, 1080), 128)}
"""Each one's size, and the images to a core."""
BANK, WIDTH, NEIGHBOURS = 200_000, 512, 50
# The features are the pixels, so that a run is nearly all knn.
FLAT = f"""
from torch import nn

def build():
    return nn.Sequential(nn.Flatten(), nn.Linear({WIDTH}, 10))
"""


def timed(device, work):
    start = time.perf_counter()
    result = work()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start, result


def in_turns(device, *works):
    """The middle time of each, and its last result."""
    turns = [[timed(device, work) for work in works] for _ in range(TURNS)]
    columns = list(zip(*turns, strict=True))
    return [(statistics.median(t for t, _ in column), column[-1][1]) for column in columns]


def report(work, ours, baseline, target=None):
    ratio = ours / baseline
    verdict = f"{target}x: {'met' if ratio <= target else '**missed**'}" if target else ""
    print(f"| {work} | {ours:.2f} s | {baseline:.2f} s | {ratio:.2f}x | {verdict} |", flush=True)


def case_of(folder, model, data, supervisors=("baseline",)):
    noise = {"noise": {"generator": "uniform_noise", "count": 1}}
    case = {
        "safety_case": 1,
        "models": {"net": model},
        "data": {"ood": noise, "split": "none"} | data,
        "supervisors": supervisors,
        "requirements": [{"id": "R", "check": "auroc >= 0.6"}],
    }
    (folder / "case.yaml").write_text(json.dumps(case))
    return load_case(folder / "case.yaml")


def photographs(folder, size, count):
    """Smooth scenes with a sensor's grain, of about two bits a pixel as a camera's files are."""
    random = np.random.default_rng(0)
    grain = random.integers(0, 14, (*size[::-1], 1), dtype=np.uint8)
    for number in range(count):
        file = folder / "ab"[number * 2 // count] / f"{number:05}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        if number < 8:
            scene = Image.fromarray(random.integers(20, 220, (30, 40, 3), dtype=np.uint8))
            Image.fromarray(scene.resize(size, Image.BICUBIC) + grain).save(file, quality=90)
        else:
            file.write_bytes(next(folder.glob(f"*/{number % 8:05}.jpg")).read_bytes())


def reading(folder, device):
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.PILToTensor()]
    model = {"factory": "torchvision:resnet18", "input": {"resize": 256, "size": 224}}

    def ours(case):
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            images = OpenedSets(case, cache=Path(cache)).sets["in_distribution"]
            return np.array(images.pixels(case.models["net"].input).array())

    def loader(photos):
        dataset = datasets.ImageFolder(photos, transforms.Compose(steps))
        batches = torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=cores())
        return torch.cat([images for images, _ in batches]).numpy()

    for name, (size, each) in CAMERAS.items():
        photographs(photos := folder / name, size, count := each * cores())
        case = case_of(folder, model, {"in_distribution": {"path": name}})
        (mine, found), (theirs, due) = in_turns(
            device, partial(ours, case), partial(loader, photos)
        )
        if not np.array_equal(found, due):
            raise SystemExit("The pixels differ from torchvision's.")
        report(f"Reading {count:,} JPEG files of {name}", mine, theirs, 1)


def main():
    rows = {"reading": reading}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(rows)}; default all")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no row is named {', '.join(sorted(unknown))}")
    device = devices.resolve_devices(options.device)[0]
    threads = f"{cores()} cores, {torch.get_num_threads()} threads"
    print(f"{devices.describe(device)}; {threads}; torch {torch.__version__}\n")
    print("| Work | Ours | Baseline | Ratio | Target |\n|---|--:|--:|--:|---|")
    for name in options.rows or rows:
        with tempfile.TemporaryDirectory() as folder, exact_arithmetic():
            rows[name](Path(folder), device)


if __name__ == "__main__":
    main()
