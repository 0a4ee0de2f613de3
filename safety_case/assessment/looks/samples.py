"""Tells whether two runs share samples, from a small sketch of the earlier one's."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.looks.records import Explored, Look, Seen, Shared
from safety_case.data.records import SampleSet
from safety_case.data.splits import draw_lots
from safety_case.files import digest_of

Part = Literal["tune", "verify"]

_SKETCHED = 512
LEAST_SHARE = 0.05
"""Of either side. Less is an image that two data sets happen to have in common."""

_Sketched = tuple[NDArray[np.uint64], Seen]
_KNOWN: WeakKeyDictionary[SampleSet, dict[Part, _Sketched]] = WeakKeyDictionary()


def seen(sets: Iterable[SampleSet], part: Part) -> tuple[Seen, ...]:
    found = (_sketched(samples, part)[1] for samples in sets if getattr(samples, part).any())
    return tuple(sorted(set(found), key=lambda one: (one.digest, one.dataset)))


def shared(sets: Sequence[SampleSet], part: Part, earlier: Look | Explored) -> Iterator[Shared]:
    """Each of the sets whose `part` has more than stray samples in common with the earlier run."""
    sketches = [np.frombuffer(base64.b64decode(one.sketch), ">u8") for one in earlier.samples]
    for samples in sets:
        if not len(keys := _sketched(samples, part)[0]):
            continue
        count, most = 0.0, 0.0
        for one, sketch in zip(earlier.samples, sketches, strict=True):
            found = keys[np.searchsorted(keys, sketch.astype(np.uint64)) % len(keys)] == sketch
            count, most = max(count, found.mean() * one.count), max(most, found.mean())
        if max(most, share := min(count / len(keys), 1.0)) >= LEAST_SHARE:
            yield Shared(samples.name, float(share), earlier.case, earlier.date)


def _lots(samples: SampleSet, part: Part) -> NDArray[np.uint64]:
    """An image goes by its pixels, and a table's sample by its set and name."""
    rows = getattr(samples, part)
    if samples.fingerprints is None:
        return draw_lots(samples.names, f"look {samples.name}", rows)
    return (
        np.ascontiguousarray(samples.fingerprints[rows, :8]).view(">u8").ravel().astype(np.uint64)
    )


def _sketched(samples: SampleSet, part: Part) -> _Sketched:
    """The part's distinct lots in order, and what a later run will know of it."""
    if part not in (known := _KNOWN.setdefault(samples, {})):
        lots, rows = _lots(samples, part), np.flatnonzero(getattr(samples, part))
        order = np.argsort(lots)
        if (repeated := np.diff(lots[order]) == 0).any():
            order = np.argsort(lots, kind="stable")
        lots = lots[order]
        keys = np.delete(lots, np.flatnonzero(repeated))
        traits = (x if x is None else x[rows[order]] for x in (samples.labels, samples.groups))
        sketch = base64.b64encode(keys[:_SKETCHED].astype(">u8").tobytes()).decode()
        known[part] = keys, Seen(samples.name, len(keys), digest_of(lots, *traits), sketch)
    return known[part]
