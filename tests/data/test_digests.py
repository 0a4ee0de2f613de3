import hashlib
from dataclasses import dataclass

import numpy as np
import pytest

from safety_case.data.records import texts
from safety_case.files import digest_of


@dataclass
class Holder:
    values: np.ndarray


@pytest.mark.parametrize("nest", [lambda x: [x], lambda x: {"mean": (x,)}, Holder])
@pytest.mark.parametrize("count", [3, 5000])
def test_every_digit_of_a_nested_array_counts(nest, count):
    values = np.full(count, 0.1)
    changed = values.copy()
    changed[count // 2] = np.nextafter(0.1, 1)
    assert digest_of(nest(values)) == digest_of(nest(values.copy())) != digest_of(nest(changed))


def test_digests_are_those_that_stored_evidence_holds():
    expected = hashlib.sha256(b'["a", "\\u00e9"]\n{"k": [1, null]}\n').hexdigest()
    for names in (["a", "é"], np.array(["a", "é"]), texts("aé")):
        assert digest_of(names, {"k": [1, None]}) == expected


@pytest.mark.parametrize(
    "odd", ["plain", 'a", "b\\', "é", "\x7f", "\x00\n\t", "\ud800", 7, 1e-7, None]
)
def test_a_long_array_has_the_digest_of_its_list(odd):
    names = texts(range(70_000))
    names[-1] = odd
    numbers = np.arange(70_000, dtype=np.uint64) - np.uint64(5)
    for values in (names, numbers, numbers % 2 == 0, numbers / 1e9):
        assert digest_of(values) == digest_of(values.tolist())
