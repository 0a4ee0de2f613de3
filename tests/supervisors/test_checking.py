"""`check_supervisor` must catch each kind of fault, and name only that one."""

import re

import pytest
import torch

from safety_case.errors import InputError
from safety_case.supervisors import Supervisor, check_supervisor


class Sound(Supervisor):
    def score(self, batch):
        return -batch.logits.detach().amax(dim=1)


class Backwards(Sound):
    def score(self, batch):
        return -super().score(batch)


class Constant(Sound):
    def score(self, batch):
        return torch.zeros(len(batch.logits))


class CentredOnTheBatch(Sound):
    def score(self, batch):
        return super().score(batch) - super().score(batch).mean()


class SlightlyPositional(Sound):
    def score(self, batch):
        return super().score(batch) + 0.001 * torch.arange(len(batch.logits))


class Noisy(Sound):
    def score(self, batch):
        return super().score(batch) + 1e-4 * torch.rand(len(batch.logits))


class FitsAtRandom(Sound):
    def fit(self, data):
        self.state["shift"] = torch.randn(50).sum() * 1000

    def score(self, batch):
        return super().score(batch) + self.state["shift"]


class LearnsOutsideState(Sound):
    needs = frozenset({"training"})
    shift = 0.0

    def fit(self, data):
        self.shift = data.logits.amax()

    def score(self, batch):
        return super().score(batch) + self.shift


class StoresANumber(Sound):
    def fit(self, data):
        self.state["shift"] = 1.5


class OverwritesLogits(Sound):
    def score(self, batch):
        return batch.logits.neg_().amin(dim=1)


class OverwritesTraining(Sound):
    needs = frozenset({"training", "features"})

    def fit(self, data):
        data.features.sub_(1)


class FreesTheGraph(Sound):
    needs = frozenset({"inputs", "gradients"})

    def score(self, batch):
        torch.autograd.grad(batch.logits.sum(), batch.inputs)
        return super().score(batch)


class Column(Sound):
    def score(self, batch):
        return super().score(batch)[:, None]


class NanWhenAlone(Sound):
    def score(self, batch):
        return super().score(batch) + 0 * batch.logits.var(dim=0).sum()


class SweepsOtherwise(Sound):
    @classmethod
    def sweep(cls, fitted, batch, *, fast):
        return super().sweep(fitted, batch, fast=fast) + 1


def faults(cls):
    with pytest.raises(AssertionError, match=cls.__name__) as caught:
        check_supervisor(cls)
    return re.findall(r"^- ([\w ]+):", str(caught.value), re.MULTILINE)


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize(
    ("cls", "fault"),
    [
        (Backwards, "direction"),
        (Constant, "direction"),
        (CentredOnTheBatch, "batch independence"),
        (SlightlyPositional, "batch independence"),
        (Noisy, "repeatability"),
        (FitsAtRandom, "repeatability"),
        (LearnsOutsideState, "state"),
        (StoresANumber, "state"),
        (OverwritesLogits, "shared data"),
        (OverwritesTraining, "shared data"),
        (FreesTheGraph, "shared data"),
        (Column, "scores"),
        (NanWhenAlone, "scores"),
        (SweepsOtherwise, "sweep"),
    ],
)
def test_a_fault_is_caught(cls, fault):
    torch.manual_seed(0)
    assert faults(cls) == [fault]


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.train(),
        lambda network: network.head.bias.fill_(0.1),
        lambda network: network.body[1].running_mean.zero_(),
        lambda network: network.requires_grad_(),
        lambda network: network.head.register_forward_hook(lambda *_: None),
    ],
)
def test_a_change_to_the_network_is_caught_and_spoils_no_later_check(change):
    class Meddles(Sound):
        needs = frozenset({"inputs"})

        def score(self, batch):
            change(batch.network)
            return super().score(batch)

    assert "network" in faults(Meddles)
    check_supervisor(Sound)


def test_only_what_is_declared_is_given():
    class Undeclared(Supervisor):
        def score(self, batch):
            return batch.features.sum(dim=1)

    with pytest.raises(AttributeError, match="NoneType"):
        check_supervisor(Undeclared)


def test_the_callers_mode_and_random_state_do_not_matter():
    before = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        check_supervisor("odin")
    assert torch.equal(torch.get_rng_state(), before)


def test_an_instance_is_not_taken_for_the_class():
    with pytest.raises(InputError, match="must be a subclass"):
        check_supervisor(Sound())
