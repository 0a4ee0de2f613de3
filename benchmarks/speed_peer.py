"""The same work with pytorch-ood, used well.

It gets frozen parameters, the batch size that suits it best, images normalised once and kept on
the device, and logits computed once for Baseline and OpenMax. Each OpenMax tail is fitted once.
"""

from pathlib import Path

import numpy as np
import torch
from pytorch_ood.detector import ODIN, MaxSoftmax, OpenMax
from sklearn.metrics import roc_auc_score
from speed_bench import MEAN, STD, Bench

from safety_case.case.loading import load_case

ODIN_SAMPLE = [(50, 0.0004), (500, 0.002), (2000, 0.004)]


class Peer:
    def __init__(self, bench: Bench, case_file: Path) -> None:
        self._bench = bench
        self._case = case = load_case(case_file)
        self._module = bench.module(case_file)
        sources = {"train": case.data.train, "in_distribution": case.data.in_distribution}
        self.reading, self._sets = bench.timed(
            lambda: {name: self._read(s.path) for name, s in (sources | case.data.ood).items()}
        )
        self._train = self._sets.pop("train")
        self._batch_size = self._best_batch_size()

    def fixed(self) -> float:
        """Seconds for Baseline, ODIN and OpenMax at one setting each."""
        return self._bench.timed(lambda: self._checkpoint([20], [10], 0))[0]

    def odin_grid(self, share: float = 1.0) -> float:
        """Seconds for ODIN's grid on a share of each set, extrapolated from a few settings."""
        sets = [images[: round(share * len(images))] for images, _ in self._sets.values()]

        def sample():
            for temperature, epsilon in ODIN_SAMPLE:
                odin = ODIN(self._module, eps=epsilon, temperature=temperature, norm_std=STD)
                _mean_auroc([self._batched(odin, images) for images in sets])

        settings = len(self._case.supervisors["odin"].settings)
        return self._bench.timed(sample)[0] * settings / len(ODIN_SAMPLE)

    def tuned_but_for_odins_grid(self) -> float:
        """Seconds for one checkpoint with OpenMax's search on the tuning share, then all scores."""
        grid, share = self._case.supervisors["openmax"].grid, self._case.data.split.tune
        return self._bench.timed(lambda: self._checkpoint(grid["tail"], grid["alpha"], share))[0]

    def _checkpoint(self, tails, alphas, share: float) -> None:
        with torch.no_grad():
            training = self._batched(self._module, self._train[0])
            logits = [self._batched(self._module, images) for images, _ in self._sets.values()]
        for tail in tails:
            openmax = OpenMax(None, tailsize=tail, alpha=alphas[-1])
            openmax.fit_logits(training, self._train[1])
            for alpha in alphas if share else ():
                # Its own GridSearch would fit again for each alpha.
                openmax._openmax.alpha = alpha
                _mean_auroc([openmax.predict_logits(v[: round(share * len(v))]) for v in logits])
        odin = ODIN(self._module, eps=0.0014, temperature=1000, norm_std=STD)
        for (images, _), values in zip(self._sets.values(), logits, strict=True):
            MaxSoftmax(None).predict_logits(values)
            openmax.predict_logits(values)
            self._batched(odin, images)

    def _batched(self, function, images, size=None):
        return torch.cat([function(batch) for batch in images.split(size or self._batch_size)])

    def _best_batch_size(self) -> int:
        sizes = (32, 64, 128, 256) if self._bench.device.type == "cpu" else (256, 512, 1024)
        odin = ODIN(self._module, norm_std=STD)
        images = torch.randn(sizes[-1], 3, 32, 32, device=self._bench.device)

        def seconds(size: int) -> float:
            return min(
                self._bench.timed(lambda: self._batched(odin, images, size))[0] for _ in "12"
            )

        return min(sizes, key=seconds)

    def _read(self, path: str):
        with np.load(path) as file:
            images = torch.from_numpy(file["images"]).to(self._bench.device)
            labels = torch.from_numpy(file["labels"]) if "labels" in file else None
        mean, std = (torch.tensor(values, device=images.device) for values in (MEAN, STD))
        images = (images / 255 - mean) / std
        return images.permute(0, 3, 1, 2).contiguous(), labels


def _mean_auroc(scores) -> float:
    inliers, *outlier_sets = (values.cpu().numpy() for values in scores)
    return np.mean(
        [
            roc_auc_score(np.repeat([0, 1], [len(inliers), len(each)]), np.r_[inliers, each])
            for each in outlier_sets
        ]
    )
