import datetime
import pickle

import pytest

from tests.case.cases import NETWORK, parse, problem, requirement, text


@pytest.mark.parametrize(
    "typed", ["1.10", "010", "no", "1e3", "True", "false", "2027-06-30", "1_000"]
)
def test_ids_and_names_stay_as_typed(typed):
    case = parse(
        text(
            NETWORK,
            data=f"{{in_distribution: {{path: a}}, ood: {{{typed}: {{path: b}}}}}}",
            requirements=f"[{{id: {typed}, check: auroc > 0.5, datasets: [{typed}]}}]",
        )
    )
    assert (case.requirements[0].id, *case.requirements[0].datasets, *case.data.ood) == (typed,) * 3


def share(typed):
    return text(data=f"\n  outlier_share: {typed}")


def seed(typed):
    return text(data=f"\n  split:\n    seed: {typed}")


@pytest.mark.parametrize("typed", ["5e-2", "5E-02", ".05", "+0.05", "0,05", "5%", "5 %", "'0.05'"])
def test_spellings_of_a_number(typed):
    assert parse(share(typed)).data.outlier_share == 0.05


@pytest.mark.parametrize(
    "typed", ["10000", "10_000", "10 000", "10'000", "1e4", "10000.0", "010000"]
)
def test_spellings_of_a_whole_number(typed):
    assert parse(seed(typed)).data.split.seed == 10_000


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (seed("10,000"), "`10,000` is ambiguous. Write `10000` or `10`"),
        (seed("10.000"), "ambiguous"),
        (seed("1.5"), "not a whole number"),
        (seed("true"), "not a number"),
        (seed("10²"), "not a number"),
        (seed("1e30"), "too large"),
        (share(".nan"), "not a number"),
        (share("1e999"), "too large"),
        (share("2"), "must be below 1, not `2`"),
    ],
)
def test_numbers_that_are_refused(source, cause):
    assert cause in problem(source)


def expiring(typed):
    return text(waivers=f"\n- requirement: R\n  reason: r\n  approved_by: a\n  expires: {typed}")


@pytest.mark.parametrize(
    "typed",
    [
        *("2027-06-30", "'2027-6-30'", "2027/06/30", "20270630", "30.06.2027", "6/30/2027"),
        *("30 June 2027", "Jun 30th, 2027", "2027-06-30T00:00:00Z", "2027年6月30日"),
    ],
)
def test_spellings_of_a_date(typed):
    assert parse(expiring(typed)).waivers[0].expires == datetime.date(2027, 6, 30)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("01/02/2027", "ambiguous. Write `2027-01-02` or `2027-02-01`"),
        *((typed, "not a date") for typed in ("2027-02-30", "30.06.27", "never", "1814400000")),
    ],
)
def test_dates_that_are_refused(typed, cause):
    assert cause in problem(expiring(typed))


def with_args(args):
    return text(NETWORK, models=f"{{m: {{factory: a.py:b, args: {args}}}}}")


def test_args_are_plain_json():
    case = parse(with_args("{a: 010, b: [1.10, True, null], c: '7', d: {e: 'no'}}"))
    args = pickle.loads(pickle.dumps(case)).models["m"].args
    assert repr(args) == "{'a': 10, 'b': [1.1, True, None], 'c': '7', 'd': {'e': 'no'}}"
    assert [type(value) for value in (args["a"], args["b"][0])] == [int, float]


@pytest.mark.parametrize("typed", ["no", "Off", "None"])
def test_a_word_that_would_reach_a_factory_as_true_is_refused(typed):
    assert "ambiguous" in problem(with_args(f"{{pretrained: {typed}}}"))


@pytest.mark.parametrize(
    ("fields", "key", "expected"),
    [
        ("datasets: svhn", "datasets", ("svhn",)),
        ("datasets: each", "datasets", None),
        ("datasets: [all]", "datasets", ("all",)),
        ("models: All", "models", None),
        ("checkpoints: each", "checkpoints", "all"),
        ("checkpoints: 010", "checkpoints", ("010",)),
        ("confidence: None", "confidence", None),
        ("confidence: 99%", "confidence", 0.99),
    ],
)
def test_words_and_single_values(fields, key, expected):
    case = parse(requirement(f"check: auroc > 0.5, {fields}"))
    assert getattr(case.requirements[0], key) == expected
