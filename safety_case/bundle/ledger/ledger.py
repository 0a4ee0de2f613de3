"""Keeps the looks at verification data, and what `explore` has shown."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from safety_case.assessment.looks.changes import same_look
from safety_case.assessment.looks.records import Explored, Look, Past, Shared
from safety_case.assessment.looks.samples import shared
from safety_case.bundle.format.looks import StoredExplored, StoredLook
from safety_case.bundle.ledger.chain import Chain, locked
from safety_case.bundle.ledger.outputs import unrecorded
from safety_case.data.records import SampleSet

LEDGER = "ledger.jsonl"
EXPLORED = "explored.jsonl"


class Ledger:
    """Opening it raises `BundleError` if it is damaged. Only the `record` methods write."""

    def __init__(self, path: Path, outputs: Sequence[Path], cache: Path) -> None:
        """Bundles in `outputs` count as looks too. Explorations go there and to the `cache` too."""
        folders = [path.parent, cache, *(one for one in outputs if one.is_dir())]
        self._path, self._explored = path, list(dict.fromkeys(one / EXPLORED for one in folders))
        recorded = {look.run for look in _looks(Chain(path))}
        self._from_bundles: list[Look] = []
        self.unreadable: dict[str, str] = {}
        """Runs that the ledger lacks, and whose bundles cannot be read."""
        for output in outputs:
            looks, unreadable = unrecorded(output, recorded)
            self._from_bundles += looks
            self.unreadable |= unreadable
        self._explorations()

    def past(self, sets: Sequence[SampleSet]) -> Past:
        """What has shared the verification samples of these sets."""
        looks, datasets = [], dict[str, None]()
        for look in self._all(Chain(self._path)):
            if found := dict.fromkeys(one.dataset for one in shared(sets, "verify", look)):
                looks.append(
                    replace(look, samples=tuple(replace(x, sketch="") for x in look.samples))
                )
                datasets |= found
        explored = (one for past in self._explorations() for one in shared(sets, "verify", past))
        return Past(tuple(looks), tuple(explored), tuple(datasets))

    def verified(self, sets: Sequence[SampleSet]) -> list[Shared]:
        """The sets whose tuning samples have verified before."""
        return [one for look in self._all(Chain(self._path)) for one in shared(sets, "tune", look)]

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self._path):
            yield

    def record(self, look: Look | None) -> None:
        """While `held`. A look that is there already gets another line only for another result."""
        chain = Chain(self._path)
        known = _looks(chain)
        for new in filter(None, [*self._from_bundles, look]):
            alike = (old for old in known if old.run == new.run or same_look(old, new))
            if not any(old.run == new.run or _result(old) == _result(new) for old in alike):
                chain.append(StoredLook.json_of(new))
                known.append(new)

    def record_exploration(self, explored: Explored) -> None:
        for path in self._explored:
            with locked(path):
                chain = Chain(path)
                if not any(old.samples == explored.samples for old in _explorations(chain)):
                    chain.append(StoredExplored.json_of(explored))

    def _all(self, chain: Chain) -> list[Look]:
        """In the order that the chain has, or will have."""
        return list({look.run: look for look in [*_looks(chain), *self._from_bundles]}.values())

    def _explorations(self) -> list[Explored]:
        found = (one for path in self._explored for one in _explorations(Chain(path)))
        return sorted(dict.fromkeys(found), key=lambda one: one.date)


def _looks(chain: Chain) -> list[Look]:
    return [StoredLook.read(line, place).record() for place, line in chain.in_order()]


def _explorations(chain: Chain) -> list[Explored]:
    return [StoredExplored.read(line, place).record() for place, line in chain.in_order()]


def _result(look: Look) -> tuple[str, bool]:
    return look.decision, look.blocked
