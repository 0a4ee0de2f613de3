"""Cases over tiny generated scenes, whose every mistake is known."""

import json

import numpy as np
from PIL import Image

MARKUP = "<b>cat</b> & co"
SEGMENTER = """
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(8.0))

    def forward(self, x):
        # Red is class 0 and green is class 1. It is unsure of whatever is neither.
        return self.gain * x[:, :2]
"""
_RULES = """
requirements:
  - {id: misses, check: miss_rate <= 20%}
  - {id: rejections, check: false_rejection_rate <= 10%}
"""


def _noise(rng, height, width):
    coarse = rng.integers(0, 60, (height // 8, width // 8, 3), np.uint8)
    return coarse.repeat(8, axis=0).repeat(8, axis=1)


def _save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def _case(folder, body, split, more):
    text = f"safety_case: 1\ntitle: Scenes\n{body}  split: {split}\n{_RULES}{more}"
    (path := folder / "case.yaml").write_text(text)
    return path


def detection_case(project, split="none", more="", *, sees_unknown=True):
    """Each of 12 images has a large object that is accepted, a medium one that is rejected and a
    small one that is unseen. An ordinary one also has a ghost box and a crowd."""
    folder, rng = project / "requirements", np.random.default_rng(0)
    objects = [[4, 4, 100, 100], [110, 4, 40, 40], [110, 60, 10, 10]]
    for name in ("known", "unknown"):
        names = [MARKUP, *(f"kind {n}" for n in range(1, 12))] if name == "known" else ["roo"]
        images, labels, found = [], [], []
        for image in range(12):
            _save(folder / name / f"{image}.png", _noise(rng, 120, 160))
            images.append({"id": image, "file_name": f"{image}.png", "height": 120, "width": 160})
            on = {"image_id": image, "category_id": image % len(names)}
            labels += [on | {"bbox": box} for box in objects]
            boxes = [(objects[0], 0.9 - image / 100), (objects[1], 0.3 - image / 100)]
            if name == "known":
                labels.append(on | {"bbox": [4, 108, 20, 10], "iscrowd": 1})
                boxes.append(([130, 90, 20, 20], 0.6))
            if name == "known" or sees_unknown:
                found += [on | {"bbox": box, "score": score} for box, score in boxes]
            else:
                found.append(on | {"bbox": [130, 90, 20, 20], "score": 0.6})
        coco = {
            "images": images,
            "annotations": [one | {"id": n} for n, one in enumerate(labels, 1)],
            "categories": [{"id": n, "name": one} for n, one in enumerate(names)],
        }
        (folder / f"{name}.json").write_text(json.dumps(coco))
        (folder / f"{name}-found.json").write_text(json.dumps(found))
    body = """
models:
  net:
    task: detection
    detections: {in_distribution: known-found.json, roos: unknown-found.json}
    min_confidence: 0.1
supervisors: [confidence]
release: {threshold: {value: -0.5}}
data:
  in_distribution: {path: known, boxes: known.json}
  ood:
    roos: {path: unknown, boxes: unknown.json}
"""
    return _case(folder, body, split, more)


def segmentation_case(project, split="none", more=""):
    """Each of 8 ordinary images has a false alarm. Each of 8 others has a medium object that is
    caught, a small one that is missed and one that is too small to count."""
    import torch

    folder, rng = project / "requirements", np.random.default_rng(0)
    for name in ("known", "unknown"):
        for image in range(8):
            pixels, mask = _noise(rng, 64, 96), np.zeros((64, 96), np.uint8)
            mask[32:] = 1
            pixels[:32, :, 0] += 190
            pixels[32:, :, 1] += 190
            if name == "known":
                pixels[4:12, 4:12] = 0, 0, 200
            else:
                pixels[8:48, 8:48] = 20, 20, 200
                mask[8:48, 8:48] = mask[50:58, 70:78] = mask[2:4, 90:92] = 7
            _save(folder / name / f"{image}.png", pixels)
            _save(folder / f"{name}-masks" / f"{image}.png", mask)
    (folder / "net.py").write_text(SEGMENTER)
    torch.save({"gain": torch.tensor(8.0)}, folder / "net.pt")
    body = """
models:
  net:
    task: segmentation
    factory: net.py:Net
    checkpoints: net.pt
    input: {mean: 0, std: 1}
    alarm: {patch: 3, min_area: 20}
supervisors: [max_logit]
release: {threshold: {value: -3}}
data:
  in_distribution: {path: known, masks: known-masks, classes: [sky, road]}
  ood:
    litter: {path: unknown, masks: unknown-masks, anomaly: [7]}
"""
    return _case(folder, body, split, more)
