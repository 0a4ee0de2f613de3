import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import safety_case
from safety_case import CaseError
from safety_case.metrics import Observations, find_metric, interval
from tests.scenes.networks import Detector
from tests.scenes.teams import NAMES, faults, messages, required, values


def share(objects, counts, among=lambda light: True):
    """Each object counts once, however many its image has."""
    return np.mean([counts(light) for *_, light in objects if among(light)])


def test_every_rate_follows_its_definition(boxes):
    results = boxes.run()
    known, odd, found = boxes.objects["known"], boxes.objects["odd"], values(results)
    assert 0 < found["unseen_rate"] == pytest.approx(share(odd, lambda light: light < 0.3))
    assert (found["mistaken_rate"], found["miss_rate"]) == (0, found["unseen_rate"])
    assert found["recall"] == pytest.approx(share(known, lambda light: light == 1))
    rejected = share(known, lambda light: light < 1, among=lambda light: light > 0.1)
    assert found["false_rejection_rate"] == pytest.approx(rejected)
    assert found["ghost_rate"] == 0 and 0.6 < found["map"] == found["map50"] < 1
    unseen = [row for row in results.table() if row["outcome"] == "unseen"]
    assert {(row["score"], row["prediction"]) for row in unseen} == {(None, "(no box)")}
    assert safety_case.verify(results.bundle).ok


def test_ghosts_count_in_images_without_objects_but_not_on_crowds(boxes):
    boxes.as_results()
    ghost = {"image_id": 103, "category_id": 1, "score": 0.9, "bbox": [4, 4, 9, 9]}
    boxes.edit("known-found.json", lambda found: found.append(ghost))
    assert values(boxes.run())["ghost_rate"] == pytest.approx(1 / 24)
    crowd = ghost | {"bbox": [0, 0, 60, 60], "iscrowd": 1}
    boxes.edit("known.json", lambda labels: labels["annotations"].append(crowd))
    assert values(boxes.run())["ghost_rate"] == 0


def test_min_confidence_hides_boxes_from_all_but_map(boxes):
    before = values(boxes.run())
    boxes.model["min_confidence"] = 0.8
    after = values(boxes.run())
    assert (after["map"], after["unseen_rate"], after["false_rejection_rate"]) == (
        before["map"],
        1,
        0,
    )


@pytest.mark.parametrize("threshold", [{"value": -1e35}, {"value": -0.8}, {"miss_rate": 0.2}])
def test_a_blind_detector_misses_everything_at_every_threshold(boxes, threshold):
    boxes.as_results()
    Path("odd-found.json").write_text("[]")
    boxes.case["release"]["threshold"] = threshold
    if "miss_rate" in threshold:
        boxes.case["data"]["split"] = {"tune": 0.5}
    boxes.require("miss_rate <= 90%", "auroc >= 0.1", "fpr95 <= 99%", confidence="none")
    results = boxes.run()
    assert results.exit_code and "pass" not in [check.verdict for check in required(results)]


def test_a_detector_does_not_pass_by_seeing_nothing(boxes):
    boxes.as_results()
    Path("odd-found.json").write_text("[]")
    boxes.require("mistaken_rate <= 30%", "false_rejection_rate <= 60%")
    results = boxes.run()
    assert [check.verdict for check in required(results)] == ["pass", "pass"]
    assert results.decision == "blocked"
    assert faults(results) == {"coverage/no_recall", "competence/threshold"}


def test_results_files_give_the_networks_figures_without_torch(boxes):
    due = values(boxes.run())
    boxes.as_results()
    script = (
        "import sys, safety_case as sc; sc.validate('case.yaml'); "
        "assert sc.verify(sc.run('case.yaml').bundle).ok and 'torch' not in sys.modules"
    )
    assert values(boxes.run()) == pytest.approx(due)
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def as_folder(boxes, name, kind):
    (folder := Path(f"{name}-{kind}")).mkdir()
    for at in range(len(list(Path(name).iterdir()))):
        own = [(label, 16 * x, 16 * y) for row, label, x, y, _ in boxes.objects[name] if row == at]
        lines = [f"{label} {(x + 8) / 64} {(y + 8) / 64} 0.25 0.25\n" for label, x, y in own]
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format
        if kind == "xml":
            tags = (
                f"<object><name>{NAMES[label]}</name><bndbox>"
                f"{corners(x + 1, y + 1, x + 16, y + 16)}</bndbox></object>"
                for label, x, y in own
            )
            lines = ["<annotation>", *tags, "</annotation>"]
        if lines:
            (folder / f"{at}.{kind}").write_text("".join(lines))
    return str(folder)


@pytest.mark.parametrize("kind", ["txt", "xml"])
def test_yolo_and_voc_labels_give_the_same_figures(boxes, kind):
    due = values(boxes.run())
    boxes.inliers.update(boxes=as_folder(boxes, "known", kind), classes=NAMES)
    boxes.outliers["boxes"] = as_folder(boxes, "odd", kind)
    assert values(boxes.run()) == pytest.approx(due)
    assert ("without a label file: 1" in "\n".join(boxes.validate().plan)) == (kind == "txt")


def test_classes_name_the_unknown_objects_and_the_rest_are_counted(boxes):
    boxes.outliers["classes"] = ["blue"]
    blue = sum(one[1] == 2 for one in boxes.objects["odd"])
    assert len(boxes.run().scores("odd")) == blue
    rest = len(boxes.objects["odd"]) - blue
    assert f"`classes` does not name: {rest}" in "\n".join(boxes.validate().plan)


def test_an_onnx_file_with_padding_finds_the_same_objects(boxes):
    due = values(boxes.run())
    boxes.export(Detector(), (3, 64, 96))
    boxes.model["input"] = {"size": [64, 96], "pad": 0}
    boxes.case["supervisors"] = ["confidence", "energy", "baseline"]
    boxes.case["release"]["supervisor"] = "confidence"
    results = boxes.run()
    assert values(results) == pytest.approx(due)
    assert results.scores(supervisor="energy").max() < 0


def first(key, **changes):
    return lambda content: (content[key] if key else content)[0].update(changes)


def without_image(at):
    def change(content):
        gone = content["images"].pop(at)["id"]
        content["annotations"] = [x for x in content["annotations"] if x["image_id"] != gone]

    return change


def scaled(factor):
    return lambda boxes: [one.update(bbox=[x * factor for x in one["bbox"]]) for one in boxes]


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("odd.json", first("annotations", bbox=[70, 0, 16, 16]), "lies outside the image"),
        ("odd.json", first("annotations", bbox=[0, 0, -1, 16]), "annotations.0.bbox.2"),
        ("odd.json", first("annotations", category_id=9), "does not declare"),
        ("odd.json", first("images", width=128), "at 64 x 128"),
        ("odd.json", first("images", file_name="gone.png"), "that the folder lacks"),
        ("odd.json", without_image(3), "does not list 1 image"),
        ("odd.json", lambda x: x["annotations"].clear(), "no unknown object"),
        ("odd.json", lambda x: scaled(1 / 64)(x["annotations"]), "shares of the image"),
        ("odd-found.json", first(None, image_id=7), "that the data set lacks"),
        ("odd-found.json", first(None, score=float("nan")), "0.score"),
        ("odd-found.json", scaled(1 / 64), "shares of the image"),
        ("odd-found.json", scaled(3), "lie outside their image"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_released(boxes, file, change, said):
    boxes.as_results()
    boxes.edit(file, change)
    with pytest.raises(CaseError, match=f"{file}.*{said}"):
        boxes.validate()
    results = boxes.run()
    assert results.decision == "incomplete" and file in messages(results)


STRAYING = """
import torch
from networks import {decode} as plain

def decode(raw):
    found = plain(raw)
    more = {{"boxes": torch.tensor([[-9.0, 20, 1, 30]] * 3), "scores": torch.full((3,), {score})}}
    more["labels"] = torch.zeros(3, dtype=torch.long)
    return {{key: torch.cat([found[key], more[key]]) for key in more}}
"""


@pytest.mark.parametrize(("score", "is_refused"), [(0.01, False), (0.2, True)])
def test_only_boxes_below_min_confidence_may_lie_anywhere(boxes, score, is_refused):
    plain = boxes.model["decode"].partition(":")[2]
    Path("straying.py").write_text(STRAYING.format(decode=plain, score=score))
    boxes.model.update(decode="straying.py:decode", min_confidence=0.1)
    boxes.case["supervisors"] = ["confidence"]
    results = boxes.run()
    assert ("lie outside their image" in messages(results)) == is_refused
    assert ("error" in [check.verdict for check in results.checks]) == is_refused


def test_weak_boxes_show_that_a_file_is_on_another_scale(boxes):
    def mostly_weak(found):
        scaled(3)(found)
        found.sort(key=lambda one: max(one["bbox"][:2]))
        for one in found[1:]:
            one["score"] = 0.01

    boxes.as_results()
    boxes.model["min_confidence"] = 0.1
    boxes.edit("odd-found.json", mostly_weak)
    results = boxes.run()
    assert results.decision == "incomplete" and "lie outside their image" in messages(results)


@pytest.mark.parametrize(
    ("decode", "said"),
    [
        ("decode_bare", "needs the logits of each box"),
        ("decode_shares", "shares of the image"),
        ("decode_sides", "ends before it starts"),
    ],
)
def test_a_decode_that_cannot_serve_releases_nothing(boxes, decode, said):
    boxes.model["decode"], boxes.case["supervisors"] = f"networks.py:{decode}", ["entropy"]
    results = boxes.run()
    assert results.decision == "incomplete" and said in messages(results)


def test_checkpoints_that_see_other_objects_are_compared(boxes):
    for epoch, gain in enumerate([1.0, 8.0, 30.0], 1):
        torch.save(Detector(gain).state_dict(), f"epoch_{epoch}.pt")
    boxes.model["checkpoints"] = "epoch_*.pt"
    boxes.case["data"]["split"] = {"tune": 0.25, "calibrate": 0.25}
    boxes.case["release"]["threshold"] = {"false_rejection_rate": 0.3}
    names = ["map", "auroc", "fpr95", "recall", "false_rejection_rate", "ghost_rate", "unseen_rate"]
    boxes.require(*(f"spread({name}) <= 5%" for name in names), blocking="none")
    assert all(row.chance is not None for row in safety_case.explore(boxes.write()).rows)
    boxes.case["requirements"].append({"id": "seen", "check": "recall >= 5%"})
    baseline = boxes.run()
    assert "error" not in [check.verdict for check in baseline.checks]
    boxes.require(*(f"drop({name}) <= 5%" for name in names), blocking="none")
    boxes.model["checkpoints"] = "epoch_1.pt"
    results = boxes.run(baseline=baseline.bundle)
    assert "error" not in [check.verdict for check in results.checks]
    assert required(results)[0].value > 0.2 and safety_case.verify(results.bundle).ok


def test_a_class_that_is_never_seen_cannot_pass_its_slice(boxes):
    boxes.as_results()
    found = json.loads(Path("known-found.json").read_text())
    Path("known-found.json").write_text(json.dumps([x for x in found if x["category_id"]]))
    checks = "false_rejection_rate <= 90%", "recall >= 5%", "map >= 0.05"
    boxes.require(*checks, slice="class", confidence="none")
    worst = [(x.slices[0].name, x.verdict, len(x.slices)) for x in required(boxes.run())]
    assert worst == [("red", "inconclusive", 3), ("red", "fail", 3), ("red", "fail", 3)]


def test_copies_of_an_image_do_not_narrow_the_bounds(boxes):
    boxes.as_results()
    alone = required(boxes.run())[0]
    for at in range(16):
        Path(f"odd/{at + 50}.png").write_bytes(Path(f"odd/{at}.png").read_bytes())

    def doubled(entries):
        entries += [one | {"image_id": one["image_id"] + 50} for one in entries]

    boxes.edit("odd-found.json", doubled)
    boxes.edit("odd.json", lambda labels: doubled(labels["annotations"]))
    copies = [{"id": at + 150, "file_name": f"{at + 50}.png"} for at in range(16)]
    boxes.edit("odd.json", lambda labels: labels["images"].extend(copies))
    results = boxes.run()
    groups = np.array([name.split("#")[0] for name in results.samples("odd")])
    counted = Observations(outliers=results.scores("odd"), outlier_groups=groups, threshold=-0.8)
    twice, naive = required(results)[0], interval(find_metric("miss_rate"), counted, 0.95)
    assert (twice.value, twice.outliers) == (alone.value, 2 * alone.outliers)
    assert twice.upper - twice.lower > 1.3 * (naive.upper - naive.lower)
