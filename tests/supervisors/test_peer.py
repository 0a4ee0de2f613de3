"""Our supervisors against pytorch-ood, and its detectors through the adapter."""

import sys

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from safety_case.errors import InputError, MeasurementError
from safety_case.supervisors import check_supervisor
from safety_case.supervisors.state import dump_state, load_state
from tests.supervisors.builders import fitted, make

peer = pytest.importorskip("pytorch_ood.detector")

UNSERVED = {
    "Gram": "inner layers",
    "MultiMahalanobis": "inner layers",
    "NACUE": "inner layers",
    "RankFeat": "spatial feature maps",
    "MCD": "random",
    "MCM": "text embeddings",
}
REQUIRED = {"DICE": {"p": 0.7}, "ViM": {"d": 32}, "WeightedEBO": {"args": {"weights": [1] * 10}}}
SERVED = [
    name for name in peer.__all__ if isinstance(getattr(peer, name), type) and name not in UNSERVED
]


def direct(toy, name, **arguments):
    """The detector used as its own documentation shows, from images to scores."""
    network = toy.network
    if name in ("ASH", "SCALE", "ReAct", "VRA"):
        maps = nn.Sequential(network.body, nn.Unflatten(1, (64, 1, 1)))
        first = (maps, nn.Sequential(nn.Flatten(), network.head))
    elif name in ("fDBD", "NNGuide", "SHE"):
        first = (network.body, network.head)
    elif name in ("Mahalanobis", "MahalanobisODIN", "RMD", "KNN", "ViM"):
        first = (network.body,)
    else:
        first = (network,)
    if name == "ViM":
        arguments |= {"w": network.head.weight, "b": network.head.bias}
    if "ODIN" in name:
        arguments["norm_std"] = toy.problem.std.flatten().tolist()
    if name == "GradNorm":
        arguments["param_filter"] = lambda parameter: parameter.startswith("head.")
    detector = getattr(peer, name)(*first, **arguments)
    detector.fit(DataLoader(TensorDataset(toy.problem.training, toy.problem.labels), 400))
    return detector(toy.images).detach().double()


@pytest.mark.parametrize(
    ("method", "parameters", "name", "arguments", "convert"),
    [
        ("baseline", {}, "MaxSoftmax", {}, lambda ours: ours.sigmoid() - 1),
        (
            "odin",
            {"temperature": 10, "epsilon": 0.02},
            "ODIN",
            {"temperature": 10, "eps": 0.02},
            lambda ours: ours.sigmoid() - 1,
        ),
        ("energy", {"temperature": 3}, "EnergyBased", {"t": 3}, None),
        ("max_logit", {}, "MaxLogit", {}, None),
        ("gen", {}, "GEN", {}, None),
        ("gen", {"gamma": 0.5, "top": 3}, "GEN", {"gamma": 0.5, "M": 3}, None),
        # The peer inverts the scatter matrix, which is the covariance times the 1,200 samples.
        ("mahalanobis", {}, "Mahalanobis", {}, lambda ours: ours / 2400),
        ("relative_mahalanobis", {}, "RMD", {}, lambda ours: ours / 1200),
        ("knn", {"k": 7}, "KNN", {"k": 7}, None),
        # Past 10 the variances are too alike for the peer's float32 to tell their axes apart.
        ("vim", {"dimensions": 9}, "ViM", {"d": 9}, None),
        ("fdbd", {}, "fDBD", {}, None),
        ("react", {}, "ReAct", {}, None),
        ("ash", {}, "ASH", {}, None),
        ("ash", {"variant": "prune"}, "ASH", {"variant": "ash-p"}, None),
        ("ash", {"variant": "binarise"}, "ASH", {"variant": "ash-b"}, None),
        ("scale", {"percentile": 0.85}, "SCALE", {"percentile": 0.85}, None),
    ],
)
def test_ours_give_the_peers_scores(toy, method, parameters, name, arguments, convert):
    ours = fitted(method, toy.data, **parameters).score(toy.batch())
    theirs = direct(toy, name, **arguments)
    found = convert(ours) if convert else ours
    torch.testing.assert_close(found, theirs, rtol=0, atol=1e-3 * float(theirs.std()))


@pytest.mark.parametrize("name", [name for name in SERVED if name != "OpenMax"])
def test_every_served_detector_passes_the_public_check(name):
    check_supervisor("pytorch_ood", parameters={"detector": name, **REQUIRED.get(name, {})})


def test_the_peers_openmax_is_freed_from_its_dependence_on_the_batch(toy):
    supervisor = fitted("pytorch_ood", toy.data, detector="OpenMax")
    alone = [supervisor.score(toy.batch(image[None])) for image in toy.images[::15]]
    torch.testing.assert_close(torch.cat(alone), direct(toy, "OpenMax")[::15], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "arguments", "keeps_training_outputs"),
    [
        ("Entropy", {}, False),
        ("TemperatureScaling", {}, False),
        ("SHE", {}, False),
        ("VRA", {"upper_percentile": 0.9}, False),
        ("KNN", {"k": 3, "metric": "manhattan"}, True),
        ("ODIN", {"eps": 0.02, "temperature": 2}, False),
        ("MahalanobisODIN", {"eps": 0.02}, False),
        ("GradNorm", {}, False),
    ],
)
def test_a_restored_detector_gives_the_librarys_own_scores(
    toy, name, arguments, keeps_training_outputs
):
    stored = dump_state({"one": fitted("pytorch_ood", toy.data, detector=name, **arguments)})
    restored = make("pytorch_ood", detector=name, **arguments)
    restored.state = load_state(stored)["one"]
    assert ("rows" in restored.state) == keeps_training_outputs
    scores, expected = restored.score(toy.batch()), direct(toy, name, **arguments)
    torch.testing.assert_close(scores, expected, rtol=0, atol=1e-3 * float(expected.std()))


def test_a_new_state_replaces_the_detector_in_use(toy):
    supervisor = fitted("pytorch_ood", toy.data, detector="ReAct")
    other = fitted("pytorch_ood", toy.data, detector="ReAct", percentile=0.5)
    before = supervisor.score(toy.batch())
    supervisor.state = other.state
    assert not torch.equal(supervisor.score(toy.batch()), before)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        *(({"detector": name}, reason) for name, reason in UNSERVED.items()),
        ({"detector": "Entropie"}, "Did you mean `Entropy`"),
        ({"detector": "odin_preprocessing"}, "has no detector"),
        ({"detector": "GEN", "gama": 1}, "Did you mean `gamma`"),
        ({"detector": "ViM"}, "needs the parameter `d`"),
        ({"detector": "SHE", "head": 1}, "comes from the network"),
        ({}, "`detector`: Field required"),
    ],
)
def test_what_cannot_be_served_says_why(parameters, reason):
    with pytest.raises(InputError, match=reason):
        make("pytorch_ood", **parameters)


def test_a_failure_inside_the_library_names_the_detector(toy):
    with pytest.raises(MeasurementError, match="`KNN` failed with ValueError"):
        fitted("pytorch_ood", toy.data, detector="KNN", k=5000)


def test_without_the_library_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytorch_ood", None)
    with pytest.raises(InputError, match="pip install pytorch-ood"):
        make("pytorch_ood", detector="Entropy")
