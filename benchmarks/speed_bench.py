"""The cases that speed.py times, the clock, and the cost of bare network passes."""

import cProfile
import json
import os
import pstats
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from safety_case.case.loading import load_case
from safety_case.data.sets import open_sets
from safety_case.models.backends.module.fusion import rewritten
from safety_case.models.backends.module.network import Network
from safety_case.models.devices import resolve_devices
from safety_case.models.factory import build_model, load_weights
from safety_case.models.precision import exact_arithmetic
from safety_case.scoring.checkpoint.feeding import default_batch_size
from safety_case.scoring.engine import ScoringOptions, score_case
from safety_case.scoring.preflight import outline_case
from safety_case.scoring.records import Evidence

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CHECKPOINTS = {"resnet20": "models/resnet20-12fca82f.th", "resnet8": "runs/resnet8/epoch_*.pt"}
# OpenMax needs a tail of every class.
FEWEST_TRAINING = 500
SOURCES = {
    "train": "data/cifar10_train_10k.npz",
    "in_distribution": "data/cifar10_test.npz",
    "svhn": "data/svhn_test_10k.npz",
    "tiny_imagenet": "data/tiny-imagenet-200/val/images",
}


@dataclass(frozen=True)
class Run:
    seconds: float
    evidence: Evidence
    backwards: int
    cache: Path


@dataclass
class Bench:
    shared: Path
    folder: Path
    device_name: str
    clock: Callable[[], float]
    scale: float
    profile: bool
    _pass_costs: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return resolve_devices(self.device_name)[0]

    def timed(self, work):
        """The seconds that `work` takes, and its result."""
        start = self.clock()
        result = work()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return self.clock() - start, result

    def images(self, name: str, count: int) -> Path:
        """A file of the set's first images at 32 x 32, so that both sides start from the same."""
        count = max(round(count * self.scale), FEWEST_TRAINING if name == "train" else 20)
        file = self.folder / f"{name}_{count}.npz"
        if not file.exists():
            source = {"path": str(self.shared / SOURCES[name]), "limit": count}
            case = load_case(self._write("resnet20", {"baseline": "baseline"}, {"svhn": source}))
            images = open_sets(case, cache=self.folder / "sources").sets["svhn"]
            pixels = images.pixels(case.models["resnet20"].input).array().transpose(0, 2, 3, 1)
            labelled = name in ("train", "in_distribution")
            np.savez(file, images=pixels, **({"labels": images.samples.labels} if labelled else {}))
        return file

    def case(self, model: str, supervisors: dict, count: int, *, train=None, split=None) -> Path:
        """A case with `count` images in each set, and its own copy of the checkpoints."""
        sets = {
            name: {"path": str(self.images(name, count))} for name in SOURCES if name != "train"
        }
        data = {
            "train": {"path": str(self.images("train", train or count))},
            "in_distribution": sets.pop("in_distribution"),
        }
        return self._write(model, supervisors, sets, data | ({"split": split} if split else {}))

    def score(self, case_file: Path, cache: Path | None = None) -> Run:
        """All of our side: read the case, decode, fingerprint, score and fill the cache."""
        cache = cache or Path(tempfile.mkdtemp(dir=self.folder))
        backwards, grad = 0, torch.autograd.grad

        def counted(outputs, inputs, *args, **options):
            nonlocal backwards
            backwards += len(inputs)
            return grad(outputs, inputs, *args, **options)

        def work():
            case = load_case(case_file)
            return score_case(case, outline_case(case), ScoringOptions(cache, self.device_name))

        profiler = cProfile.Profile()
        with mock.patch.object(torch.autograd, "grad", counted):
            seconds, evidence = self.timed(
                lambda: profiler.runcall(work) if self.profile else work()
            )
        if self.profile:
            pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(45)
        refuse_errors(evidence)
        return Run(seconds, evidence, backwards, cache)

    def module(self, case_file: Path) -> torch.nn.Module:
        """The case's network at its last checkpoint."""
        case = load_case(case_file)
        ((name, outline),) = outline_case(case).items()
        module = build_model(case, name)
        load_weights(module, next(case_file.parent.glob(f"{outline.checkpoints[-1].name}.*")))
        return module.eval().requires_grad_(False).to(self.device)

    def floor(self, case_file: Path, run: Run) -> float:
        """The time of the run's passes alone: through the rewritten network, in a bare loop."""
        (name,) = run.evidence.models
        if name not in self._pass_costs:
            self._pass_costs[name] = self._time_passes(case_file)
        forward, both_ways = self._pass_costs[name]
        plain = run.evidence.network_passes - 2 * run.backwards
        return plain * forward + run.backwards * both_ways

    def _time_passes(self, case_file: Path) -> tuple[float, float]:
        size, repeats = default_batch_size(self.device, 32, 32), 10
        images = torch.randn(size, 3, 32, 32, generator=torch.Generator().manual_seed(0))
        images = images.to(self.device)
        with exact_arithmetic():
            network = Network(self.module(case_file), device=self.device)
            network.inspect(images)
            network = rewritten(network, images).network

            def forward():
                with torch.no_grad():
                    for _ in range(repeats):
                        network(images)

            def both_ways():
                for _ in range(repeats):
                    leaf = images.clone().requires_grad_()
                    torch.autograd.grad(network(leaf)[:, 0].sum(), leaf)

            best = [min(self.timed(work)[0] for _ in range(4)) for work in (forward, both_ways)]
        return best[0] / (size * repeats), best[1] / (size * repeats)

    def _write(self, model: str, supervisors: dict, ood: dict, data: dict | None = None) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for file in self.shared.glob(CHECKPOINTS[model]):
            shutil.copyfile(file, folder / file.name)
        data = data or {
            "in_distribution": {"path": str(self.shared / SOURCES["train"]), "limit": 9}
        }
        checks = ["auroc >= 0.6", "fpr95 <= 0.75"]
        case = {
            "safety_case": 1,
            "models": {
                model: {
                    "factory": f"{self.shared}/models/cifar_resnet.py:{model}",
                    "checkpoints": Path(CHECKPOINTS[model]).name,
                    "input": {"size": 32, "mean": MEAN, "std": STD},
                }
            },
            "data": data | {"ood": ood},
            "supervisors": supervisors,
            "requirements": [
                {"id": f"SR-{n}", "check": check} for n, check in enumerate(checks, 1)
            ],
        }
        (folder / "case.yaml").write_text(json.dumps(case, indent=1))
        return folder / "case.yaml"


def refuse_errors(evidence: Evidence) -> None:
    """Work that fails is quick, and must not pass for work done."""
    for model in evidence.models.values():
        errors = [model.error]
        for checkpoint in model.checkpoints.values():
            errors.append(checkpoint.error)
            errors += [
                error for pair in checkpoint.pairs.values() for error in pair.errors.values()
            ]
        if error := next(filter(None, errors), None):
            raise SystemExit(f"The benchmark's case was not scored in full: {error}")


def shared_folder() -> Path:
    if not (folder := os.environ.get("SAFETY_CASE_TEST_DATA")):
        raise SystemExit("Set SAFETY_CASE_TEST_DATA to the folder of test data.")
    return Path(folder).resolve()


CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
