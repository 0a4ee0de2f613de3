import numpy as np
import pytest

import safety_case
from tests.projects import NETWORK_DATA, coloured, network_case

SEARCHES = """
supervisors:
  odin: {method: odin, temperature: [1, 10, 1000], epsilon: [0, 0.02, 0.1]}
  knn: {method: knn, k: [1, 5, 40], tune_at: each}
  both: {method: ensemble, members: [odin, knn]}
release: {model: net, checkpoint: best, supervisor: %s}
requirements:
  - {id: R, check: miss_rate <= 0.9}
"""
PLAIN = "supervisors: [baseline]\nrequirements: [{id: R, check: auroc >= 0.6}]\n"


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)


def edit(path, change):
    arrays = dict(np.load(path))
    change(arrays["images"])
    np.savez(path, **arrays)


def rows(results, dataset, part):
    return [int(name) for name in results.samples(dataset, part=part)]


def scramble(folder, results, part):
    generator = np.random.default_rng(9)
    for file, dataset in (("test.npz", "in_distribution"), ("grey.npz", "grey")):
        chosen = rows(results, dataset, part)
        noise = generator.integers(0, 256, (len(chosen), 6, 6, 3))
        edit(folder / file, lambda images, at=chosen, new=noise: images.__setitem__(at, new))


@pytest.mark.parametrize("supervisor", ["odin", "knn", "both"])
def test_verification_pixels_inform_no_choice(tmp_path, supervisor):
    case = network_case(tmp_path, NETWORK_DATA + SEARCHES % supervisor)
    before = safety_case.run(case)
    scramble(tmp_path, before, "verify")
    after = safety_case.run(case)
    assert not np.isin(after.scores(), before.scores()).any()
    assert after.candidate == before.candidate
    assert after.candidate.threshold is not None
    state = "fitted_state.safetensors"
    assert (after.bundle / state).read_bytes() == (before.bundle / state).read_bytes()

    scramble(tmp_path, before, "calibrate")
    assert safety_case.run(case).candidate.threshold != before.candidate.threshold


def test_a_search_on_unsplit_data_fails_unless_waived(tmp_path):
    body = NETWORK_DATA.replace("{tune: 0.2, calibrate: 0.2}", "none")
    body += PLAIN.replace("[baseline]", "{knn: {method: knn, k: [1, 5]}}")
    results = safety_case.run(network_case(tmp_path, body))
    assert (results.decision, results.checks[0].verdict) == ("blocked", "fail")
    assert "the tuning of `knn`" in results.checks[0].message
    body += (
        "waivers: [{requirement: independence, reason: As published, approved_by: Lead, "
        "expires: 2999-01-01}]"
    )
    assert safety_case.run(network_case(tmp_path, body)).decision == "conditional"


@pytest.mark.parametrize("file", ["train.npz", "grey.npz"])
def test_the_same_pixels_in_two_roles_block(tmp_path, file):
    case = network_case(tmp_path, NETWORK_DATA + PLAIN)
    clean = safety_case.run(case)
    assert clean.decision == "release"
    image = coloured(300, 2)[0][rows(clean, "in_distribution", "verify")[0]]
    edit(tmp_path / file, lambda images: images.__setitem__(7, image))
    results = safety_case.run(case)
    assert results.decision == "blocked"
    assert "same pixels in two roles" in results.checks[0].message


def test_unreadable_training_data_leaves_independence_unknown(tmp_path):
    case = network_case(tmp_path, NETWORK_DATA.replace("train.npz", "train") + PLAIN)
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    results = safety_case.run(case)
    assert (results.decision, results.checks[0].verdict) == ("incomplete", "error")
    assert "cut.png" in results.checks[0].message


def test_copies_of_a_few_images_do_not_buy_a_pass(tmp_path):
    body = NETWORK_DATA.replace("grey.npz}", "grey.npz, role: verify}") + PLAIN
    case = network_case(tmp_path, body)
    edit(tmp_path / "grey.npz", lambda images: images.__setitem__(..., images[np.arange(200) % 4]))
    results = safety_case.run(case)
    check = next(check for check in results.checks if check.checkpoint == "epoch_2")
    assert check.value > 0.9
    assert check.verdict == "inconclusive"
    assert "repeated_images" in [finding.kind for finding in results.findings]


def test_classes_without_samples_are_a_finding(tmp_path):
    case = network_case(tmp_path, NETWORK_DATA + PLAIN)
    assert "unverified_classes" not in [f.kind for f in safety_case.run(case).findings]
    images, labels = coloured(300, 2)
    np.savez(tmp_path / "test.npz", images=images[labels < 2], labels=labels[labels < 2])
    case.write_text(case.read_text().replace("auroc >= 0.6", "accuracy >= 0.01, slice: class"))
    results = safety_case.run(case)
    assert "unverified_classes" in [finding.kind for finding in results.findings]
    sliced = next(check for check in results.checks if check.checkpoint == "epoch_2")
    assert (sliced.verdict, sliced.slices[0].name) == ("inconclusive", "2")
