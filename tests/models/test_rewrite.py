import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from safety_case.models.architectures.catalogue import ARCHITECTURES
from safety_case.models.backends.module.fusion import rewritten
from safety_case.models.speed import plan, winograd
from safety_case.models.speed.plan import CHANNELS_LAST, FOLDING, IN_PLACE, REWRITES, WINOGRAD
from tests.models.projects import Custom, inspected, seeded, with_statistics

IMAGES = seeded(4, 3, 8, 8)
UNSEEN = seeded(7, 3, 8, 8, seed=1)


@pytest.fixture(scope="module")
def kernel():
    if (found := winograd.native_kernel()) is None:
        pytest.skip("needs Linux on x86 and a C compiler with OpenMP")
    return found


def around(body):
    """A network with `body(net, maps)` between its stem and its head."""
    return Custom(
        lambda net, x: net.head(body(net, net.stem(x)).mean((2, 3))),
        stem=nn.Conv2d(3, 16, 3, padding=1),
        conv=nn.Conv2d(16, 16, 3, padding=1),
        norm=nn.BatchNorm2d(16),
        head=nn.Linear(16, 4),
    )


def behaviour(network, images):
    images = images.clone().requires_grad_()
    logits, features = network.run(images)
    (gradient,) = torch.autograd.grad(logits.logsumexp(1).sum(), images, retain_graph=True)
    with torch.no_grad():
        return logits, features, gradient, network(images)


def rewrite_of(module, only=None, **options):
    """Rewrite, and compare with the original on images that the rewrite's own check never saw."""
    network = inspected(module, IMAGES, **options)
    expected = behaviour(network, UNSEEN)
    rewrite = rewritten(network, IMAGES, only=only)
    torch.testing.assert_close(behaviour(rewrite.network, UNSEEN), expected, atol=2e-5, rtol=1e-4)
    torch.testing.assert_close(behaviour(network, UNSEEN), expected, atol=0, rtol=0)
    return rewrite


def residual(net, maps):
    return functional.relu(maps + net.norm(net.conv(maps)))


def test_all_rewrites_together(kernel):
    rewrite = rewrite_of(around(residual))
    assert rewrite.applied == REWRITES
    assert "input gradients" in rewrite.note
    with torch.profiler.profile() as profile:
        rewrite.network(UNSEEN)
    operators = [event.name for event in profile.events()]
    assert operators.count("aten::conv2d") == 1
    assert not {"aten::batch_norm", "aten::relu", "aten::add"} & set(operators)


@pytest.mark.parametrize("only", [(), (FOLDING,), (IN_PLACE,), (FOLDING, CHANNELS_LAST)])
def test_only_the_rewrites_asked_for(only):
    assert rewrite_of(around(residual), only).applied == only


def test_a_built_in_network():
    assert FOLDING in rewrite_of(with_statistics(ARCHITECTURES["resnet-8"]())).applied


def shares_the_convolution(net, maps):
    raw = net.conv(maps)
    return net.norm(raw) * raw


def changes_it_first(net, maps):
    raw = net.conv(maps)
    raw[:, 0] = 0
    return net.norm(raw)


def by_function(net, maps):
    if maps.shape[1] != 16:
        raise ValueError
    raw = functional.conv2d(maps, net.conv.weight * 2, stride=2, dilation=2, padding=2)
    return functional.batch_norm(raw, net.norm.running_mean, net.norm.running_var, eps=0.1)


@pytest.mark.parametrize(
    ("body", "folds"),
    [
        (shares_the_convolution, False),
        (changes_it_first, False),
        (lambda net, maps: net.norm(net.conv(maps).relu_()), False),
        (by_function, True),
        (lambda net, maps: net.norm(net.conv(net.norm(net.conv(net.conv(maps))))), True),
        (lambda net, maps: net.norm(maps).view(len(maps), -1).view(-1, 16, 4, 16), True),
        (lambda net, maps: net.norm(maps)[:, :, ::2, ::3].relu(), True),
        (lambda net, maps: net.norm(net.conv(maps)) + maps.mean((2, 3), keepdim=True), True),
    ],
)
def test_folding_follows_the_data_flow(body, folds):
    rewrite = rewrite_of(around(body))
    assert (FOLDING in rewrite.applied) == folds
    assert CHANNELS_LAST in rewrite.applied
    assert "Gave up" not in rewrite.note


def test_named_features_stay_what_they_were():
    assert FOLDING not in rewrite_of(around(residual), features="norm").applied


def test_control_flow_on_values_is_never_rewritten():
    rewrite = rewrite_of(around(lambda net, maps: net.norm(maps) if maps.max() < 99 else maps))
    assert rewrite.applied == ()
    assert "control flow" in rewrite.note


def test_a_pass_that_takes_another_way_runs_as_written():
    def body(net, maps):
        return maps.exp() if len(maps) == len(UNSEEN) else net.norm(maps)

    assert FOLDING in rewrite_of(around(body)).applied


def test_images_of_another_size_run_as_written():
    def body(net, maps):
        return net.norm(functional.conv2d(maps, net.conv.weight, padding=maps.shape[3] % 2))

    network, odd = inspected(around(body), IMAGES), seeded(2, 3, 9, 9)
    assert torch.equal(rewritten(network, IMAGES).network(odd), network(odd))


def test_a_failing_rewrite_is_given_up_and_the_rest_kept():
    def body(net, maps):
        maps = net.norm(maps)
        assert maps.is_contiguous()
        return maps

    rewrite = rewrite_of(around(body))
    assert rewrite.applied == (FOLDING,)
    assert "Gave up channels-last: AssertionError" in rewrite.note


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda maps: maps * 1.001, "logits"),
        (lambda maps: maps * float("nan"), "logits"),
        (lambda maps: maps.detach() * 0.5 + maps * 0.5, "input gradients"),
    ],
)
def test_a_rewrite_that_differs_is_given_up(monkeypatch, spoil, cause):
    monkeypatch.setattr(plan, "_add_into", lambda side, one, other: spoil(one + other))
    rewrite = rewrite_of(around(residual))
    assert rewrite.applied == (FOLDING,)
    assert f"Gave up {IN_PLACE}: the {cause} differed" in rewrite.note


def test_no_winograd_before_a_maximum():
    module = around(lambda net, maps: functional.max_pool2d(net.conv(maps), 2))
    assert rewrite_of(module).applied == (CHANNELS_LAST,)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_compiler_the_other_rewrites_remain(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(plan, "native_kernel", winograd.native_kernel.__wrapped__)
    assert set(REWRITES) - set(rewrite_of(around(residual)).applied) == {WINOGRAD}


def agrees_with_torch(kernel, images, inputs, outputs, height, width):
    weight, bias = seeded(outputs, inputs, 3, 3) / inputs**0.5, seeded(outputs)
    maps = seeded(images, inputs, height, width).requires_grad_()
    found = winograd.Winograd.of(kernel, weight, bias)(maps)
    exact = functional.conv2d(maps.double(), weight.double(), bias.double(), padding=1).float()
    upstream = seeded(*exact.shape, seed=1)
    gradients = [torch.autograd.grad(result, maps, upstream) for result in (found, exact)]
    torch.testing.assert_close(found, exact, atol=1e-4, rtol=0)
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=0)


@settings(max_examples=40)
@given(
    images=st.integers(1, 5),
    widths=st.tuples(*[st.sampled_from([16, 32, 48, 144])] * 2),
    sides=st.tuples(st.integers(1, 14), st.integers(1, 14)),
)
def test_winograd_agrees_with_torch(kernel, images, widths, sides):
    agrees_with_torch(kernel, images, *widths, *sides)


def test_winograd_with_the_lanes_of_avx512(kernel):
    agrees_with_torch(winograd.compiled(("-DLANES=16", "-mavx2", "-mfma")), 3, 32, 48, 9, 13)


def test_winograd_gives_the_same_bits_for_any_batch_and_threads(kernel, monkeypatch):
    layer = winograd.Winograd.of(kernel, seeded(32, 16, 3, 3), None)
    maps = seeded(9, 16, 11, 7)
    singly = torch.cat([layer(one) for one in maps.split(1)])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(layer(maps), singly)
    with pytest.raises(TypeError):
        layer(maps[:, :8])


def _by_count(net, maps):
    return net.conv(maps) if maps[maps > 12].numel() else net.other(maps)


def _by_nonzero(net, maps):
    return net.conv(maps) if len(torch.nonzero(maps > 12)) else net.other(maps)


def _through_flatten(net, maps):
    maps = net.norm(maps)
    maps.flatten(1).clamp_(max=12)
    return maps.relu()


def _through_a_slice(net, maps):
    maps = net.norm(maps)
    maps[:, :, ::2, ::2].clamp_(max=12)
    return maps.relu()


@pytest.mark.parametrize("body", [_by_count, _by_nonzero, _through_flatten, _through_a_slice])
def test_behaviour_that_only_later_images_reach_survives(body):
    module = around(body)
    module.other = nn.Conv2d(16, 16, 3, padding=1)
    network = inspected(module, IMAGES)
    with torch.no_grad():
        found, expected = (n(40 * UNSEEN) for n in (rewritten(network, IMAGES).network, network))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
