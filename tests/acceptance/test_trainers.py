"""Real runs of two trainers go through the gate from their output folders as they are."""

import functools
import json
import runpy

import numpy as np
import pytest
import torch
from PIL import Image

import safety_case
from tests.data.builders import save_files
from tests.projects import coloured

pytestmark = pytest.mark.slow

CASE = """
safety_case: 1
models: {net: %s}
data:
  train: {path: train}
  in_distribution: {path: test}
  ood: {noise: {generator: gaussian_noise, count: 100}}
  split: {tune: 0.1, calibrate: 0.3}
supervisors: [baseline, knn]
release: {checkpoint: last, supervisor: baseline}
requirements: [{id: R, check: accuracy >= 0.7, checkpoints: all}]
"""
LIGHTNING = """
import lightning
import torch
from torch import nn


class Classifier(lightning.LightningModule):
    def __init__(self, optimiser=None, mean=None):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(108, 16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, images):
        return self.net(images)

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        logits = self(batch[0])
        self.log("val_loss", nn.functional.cross_entropy(logits, batch[1]))
        self.log("val_acc", (logits.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return self.hparams.optimiser(self.parameters())
"""


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    sets = {"train": coloured(320, 1), "test": coloured(300, 2)}
    for name, (images, labels) in sets.items():
        files = [f"{'abc'[label]}/{row}.png" for row, label in enumerate(labels)]
        save_files(tmp_path / name, files, images)
    return sets


def gated(folder, model):
    """The results, the stored log, and the accuracy on all inliers at each checkpoint."""
    (folder / "case.yaml").write_text(CASE % model)
    warnings = safety_case.validate("case.yaml").warnings
    assert not [text for text in warnings if "cannot" in text]
    results = safety_case.run("case.yaml", progress=False)
    assert results.decision == "release", results.reason
    assert safety_case.verify(results.bundle).ok
    assert "validation, from the log" in (results.bundle / "report.html").read_text()
    stored = json.loads((results.bundle / "scores.json").read_text())["models"]["net"]
    with np.load(results.bundle / "scores.npz") as arrays:
        sets = json.loads((results.bundle / "scores.json").read_text())["sample_sets"]
        labels = arrays[sets[stored["sets"]["in_distribution"]]["labels"]]
        accuracies = [
            np.mean(arrays[at["predictions"]["in_distribution"]] == labels)
            for at in stored["checkpoints"].values()
        ]
    log = stored["log"]
    # The trainer measured the same images with its own code.
    assert log["columns"]["validation_accuracy"] == pytest.approx(accuracies)
    assert log["epochs"] == [at["epoch"] for at in stored["checkpoints"].values()]
    assert None not in log["columns"]["train_loss"] + log["columns"]["validation_loss"]
    return results


def test_the_hugging_face_trainer_with_a_vit(tmp_path, photos):
    import transformers

    processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
    config = transformers.ViTConfig(image_size=8, patch_size=4, num_labels=3, hidden_size=16)
    config.update({"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32})
    train, test = (
        [
            {"pixel_values": processor(Image.fromarray(x))["pixel_values"][0], "labels": int(y)}
            for x, y in zip(*photos[name], strict=True)
        ]
        for name in ("train", "test")
    )
    each_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "logging_steps": 10}
    transformers.Trainer(
        transformers.ViTForImageClassification(config),
        transformers.TrainingArguments("run", learning_rate=3e-3, use_cpu=True, **each_epoch),
        data_collator=transformers.default_data_collator,
        train_dataset=train,
        eval_dataset=test,
        processing_class=processor,
        compute_metrics=lambda found: {
            "accuracy": np.mean(found.predictions.argmax(1) == found.label_ids)
        },
    ).train()
    results = gated(
        tmp_path,
        "{factory: 'transformers:AutoModelForImageClassification.from_pretrained',"
        " args: {pretrained_model_name_or_path: run/checkpoint-40},"
        " checkpoints: run/checkpoint-*, input: auto, log: run}",
    )
    assert results.candidate.checkpoint == "checkpoint-120"


def test_lightning(tmp_path, photos):
    import lightning

    (tmp_path / "net.py").write_text(LIGHTNING)
    network = runpy.run_path("net.py")["Classifier"](
        functools.partial(torch.optim.Adam, lr=0.01), mean=np.zeros(3)
    )
    loaders = (
        torch.utils.data.DataLoader(
            list(zip(torch.tensor(images).permute(0, 3, 1, 2) / 255, labels, strict=True)), 10
        )
        for images, labels in photos.values()
    )
    keep_all = lightning.pytorch.callbacks.ModelCheckpoint(save_top_k=-1)
    options = {"accelerator": "cpu", "log_every_n_steps": 8, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=3, callbacks=keep_all, **options).fit(network, *loaders)
    results = gated(
        tmp_path,
        "{factory: 'net.py:Classifier', log: lightning_logs,"
        " checkpoints: lightning_logs/version_0/checkpoints/*.ckpt}",
    )
    assert results.candidate.checkpoint == "epoch=2-step=96"
