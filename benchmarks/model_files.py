"""Times ONNX files and exported guards beside bare ONNX Runtime, for docs/performance.md.

SAFETY_CASE_TEST_DATA=FOLDER python benchmarks/model_files.py
"""

import json
import runpy
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from speed_bench import MEAN, STD, refuse_errors, shared_folder

import safety_case
from safety_case.case.loading import load_case
from safety_case.models.checkpoints.loading import load_weights
from safety_case.scoring.checkpoint.feeding import default_batch_size
from safety_case.scoring.engine import score_case
from safety_case.scoring.options import Options
from safety_case.scoring.preflight import outline_case

SETS = {"in_distribution": "cifar10_test", "svhn": "svhn_test_10k"}
IMAGES, GUARD_IMAGES, REPEATS = 3000, 200, 3


def normalised(images):
    pixels = (images / np.float32(255) - np.float32(MEAN)) / np.float32(STD)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))


def write_files(shared, folder):
    """ResNet-20 from torch's exporter, and in int8 from ONNX Runtime's quantiser."""
    module = runpy.run_path(str(shared / "models/cifar_resnet.py"))["resnet20"]()
    load_weights(module, shared / "models/resnet20-12fca82f.th")
    images = normalised(np.load(shared / "data/cifar10_train_10k.npz")["images"][:200])
    torch.onnx.export(
        module.eval(),
        (torch.from_numpy(images),),
        folder / "float.onnx",
        input_names=["x"],
        dynamic_shapes=({0: "N"},),
        verbose=False,
    )
    batches = iter([{"x": images}])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader())
    return [folder / "float.onnx", folder / "int8.onnx"]


def case_of(shared, file, limit, **more):
    sets = {name: {"path": f"{shared}/data/{SETS[name]}.npz", "limit": limit} for name in SETS}
    case = {
        "safety_case": 1,
        "models": {"net": {"file": file.name, "input": {"mean": MEAN, "std": STD}}},
        "data": {"in_distribution": sets.pop("in_distribution"), "ood": sets},
        "supervisors": ["baseline"],
        "requirements": [{"id": "SR-1", "check": "auroc >= 0.6"}],
    }
    file.with_suffix(".yaml").write_text(json.dumps(case | more))
    return file.with_suffix(".yaml")


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scoring(shared, file):
    """Both sides go from the files on disk to the logits of every image."""
    path, size = case_of(shared, file, IMAGES), default_batch_size(torch.device("cpu"), 32, 32)

    def ours():
        case, cache = load_case(path), Path(tempfile.mkdtemp(dir=file.parent))
        refuse_errors(score_case(case, outline_case(case), Options(cache, device="cpu")))

    def bare():
        session = onnxruntime.InferenceSession(file)
        for name in SETS.values():
            images = np.load(shared / f"data/{name}.npz")["images"][:IMAGES]
            for start in range(0, len(images), size):
                session.run(None, {"x": normalised(images[start : start + size])})

    turns = [(seconds(ours), seconds(bare)) for _ in range(REPEATS)]
    return sorted(turns, key=lambda turn: turn[0] / turn[1])[REPEATS // 2]


def guard(shared, file):
    """Seconds for one image. The bare network is given images that are normalised already."""
    path = case_of(shared, file, GUARD_IMAGES, release={"export": "onnx"})
    bundle = safety_case.run(path, progress=False, device="cpu").bundle
    images = np.load(shared / "data/cifar10_test.npz")["images"][:GUARD_IMAGES]

    def loop(model, name, given):
        # A session of its own each time, since an idle one's threads keep a core for a while.
        session = onnxruntime.InferenceSession(model)
        times = [seconds(lambda x=x: session.run(None, {name: x[None]})) for x in given]
        return statistics.median(times)

    turns = [
        (loop(bundle / "guard.onnx", "images", images), loop(file, "x", normalised(images)))
        for _ in range(3 * REPEATS)
    ]
    return sorted(turns, key=lambda turn: turn[0] / turn[1])[len(turns) // 2]


def main():
    shared, rows = shared_folder(), []
    with tempfile.TemporaryDirectory() as folder:
        for file in write_files(shared, Path(folder)):
            ours, bare = guard(shared, file)
            times = f"{ours * 1000:.3f} ms | {bare * 1000:.3f} ms"
            rows.append((f"`guard.onnx` on one image, {file.stem}", times, ours / bare, 1.1))
            ours, bare = scoring(shared, file)
            times = f"{ours:.1f} s | {bare:.1f} s"
            rows.append((f"Scoring {2 * IMAGES:,} images, {file.stem}", times, ours / bare, 1.2))
    print(f"ONNX Runtime {onnxruntime.__version__}.\n")
    print("| Work | Ours | Bare ONNX Runtime | Ratio | Target | Met |\n|---|--:|--:|--:|--:|---|")
    for work, times, ratio, target in sorted(rows, reverse=True):
        met = "yes" if ratio <= target else "**no**"
        print(f"| {work} | {times} | {ratio:.2f}x | {target}x | {met} |")


if __name__ == "__main__":
    main()
