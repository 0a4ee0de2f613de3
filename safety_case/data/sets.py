"""Checks and opens the data sets of a case."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from safety_case.case.records import Case
from safety_case.case.sections.data import Source
from safety_case.case.sections.models import Input
from safety_case.case.usercode import loader
from safety_case.case.usercode.packages import content_digest
from safety_case.data.images.decoding import Decoder, Preparation, Survey
from safety_case.data.images.image_set import Fitted, ImageSet, Plan, untransformed
from safety_case.data.leakage.repeats import Firsts, linked
from safety_case.data.leakage.resemblance import alike_within
from safety_case.data.records import Mask, SampleSet, kind_of
from safety_case.data.selection import SetProblems, select_samples, sources_of
from safety_case.data.sources.corruptions import CorruptedReader
from safety_case.data.sources.generators import NoiseReader
from safety_case.data.sources.listing import Listing, digest_of
from safety_case.data.splits import split_masks
from safety_case.errors import CaseError, InputError
from safety_case.names import INLIERS
from safety_case.progress import Progress, silent

Parts = tuple[Mask, Mask, Mask]


@dataclass(frozen=True)
class SetSize:
    """None where only a download or a factory could tell."""

    samples: int | None
    verifying: int | None
    """Independent units: groups, where there are groups."""
    calibrating: int | None = None


@dataclass(frozen=True)
class OpenedSets:
    sets: dict[str, ImageSet]
    errors: dict[str, str]


def check_sources(case: Case) -> dict[str, SetSize]:
    """Finds the problems that show without decoding, downloading or running the user's code."""
    problems = SetProblems(case)
    planned = _plan_samples(case, problems, cache=None, progress=silent)
    if problems.by_set:
        raise CaseError(*problems.by_set.values())
    sizes = dict.fromkeys(sources_of(case), SetSize(None, None))
    for name, (listing, (_, calibrate, verify)) in planned.items():
        units = listing.units
        sizes[name] = SetSize(len(listing), len(set(units[verify])), len(set(units[calibrate])))
    return sizes


def open_sets(
    case: Case, *, cache: Path, progress: Progress = silent, fresh: bool = False
) -> OpenedSets:
    """Every set that can be read, and the reason for each that cannot."""
    cache = cache.resolve()
    problems = SetProblems(case)
    planned = _plan_samples(case, problems, cache=cache, progress=progress)
    opener = _Opener(case, cache / "decoded", progress, fresh, {})
    for name, source in sources_of(case).items():
        if name not in problems.by_set:
            with problems.of(name):
                if source.corruption and INLIERS not in opener.sets:
                    raise InputError(f"it is made from `{INLIERS}`, which cannot be read.")
                opener.sets[name] = opener.open(name, source, *planned[name])
    return OpenedSets(opener.sets, problems.by_set)


def _plan_samples(
    case: Case, problems: SetProblems, *, cache: Path | None, progress: Progress
) -> dict[str, tuple[Listing, Parts]]:
    listings = select_samples(case, problems, cache=cache, progress=progress)
    planned: dict[str, tuple[Listing, Parts]] = {}
    for name, source in sources_of(case).items():
        if source.generator and source.count:
            reader = NoiseReader(source.generator, source.seed, (1, 1, 1))
            count = min(source.count, source.limit or source.count)
            listings[name] = Listing.numbered(reader, count)
        if name in listings:
            listing = listings[name]
            parts = split_masks(
                listing.names,
                listing.groups,
                kind=kind_of(name),
                role=source.role,
                split=case.data.split,
            )
            planned[name] = listing, parts
        elif source.corruption and INLIERS in planned:
            planned[name] = _copies(*planned[INLIERS], source)
    return planned


def _copies(originals: Listing, parts: Parts, source: Source) -> tuple[Listing, Parts]:
    """A copy never leaves its original's part: where its role forbids that part, it is unused."""
    kept = originals.first(source.limit)
    tune, calibrate, verify = (part[kept] for part in parts)
    return replace(originals.take(kept), rows=kept, origins=frozenset()), (
        tune & (source.role != "verify"),
        np.zeros_like(calibrate),
        verify & (source.role != "tune"),
    )


@dataclass(frozen=True)
class _Opener:
    case: Case
    cache: Path
    progress: Progress
    fresh: bool
    sets: dict[str, ImageSet]

    def open(self, name: str, source: Source, listing: Listing, parts: Parts) -> ImageSet:
        if not len(listing):
            raise InputError(f"it is empty: there is no image in {describe_source(source)}.")
        inputs = [model.input for model in self.case.models.values() if model.scores is None]
        shown_as = untransformed(inputs[0] if inputs else Input())
        plan = self._plan(name, source, listing)
        decoder, _ = plan(shown_as)
        views = [plan(untransformed(spec)) for spec in inputs if spec.size]
        survey = decoder.survey([how.spec for one, how in views if one is decoder], self.progress)
        labels, classes = listing.labels, listing.classes
        if labels is not None and (labels.min() < 0 or labels.max() >= (len(classes) or np.inf)):
            # Outliers often carry -1, which stands for no class.
            labels, classes = None, ()
        samples = SampleSet(
            name,
            kind_of(name),
            describe_source(source),
            digest_of(survey.fingerprints.tobytes().hex(), labels, listing.groups),
            listing.names,
            *parts,
            named=listing.named,
            fingerprints=survey.fingerprints,
            labels=labels,
            classes=() if labels is None else classes,
            groups=listing.groups,
            annotations=listing.annotations,
            derived_from=INLIERS if source.corruption else None,
            repeats=self._repeats(source, listing, survey, parts[2]),
        )
        return ImageSet(samples, survey, listing.origins, plan, shown_as)

    def _repeats(
        self, source: Source, listing: Listing, survey: Survey, verify: Mask
    ) -> Firsts | None:
        """Among those that verify. A corrupted copy is like another if its original is."""
        if source.generator:
            return None
        rows = np.flatnonzero(verify)
        seen = self.sets[INLIERS].survey if source.corruption else survey
        looked_up = listing.rows[rows] if source.corruption else rows
        pairs = [*alike_within(seen.sketches[looked_up], seen.colours[looked_up])]
        _, starts, kinds = np.unique(survey.fingerprints[rows], True, True, axis=0)
        pairs += enumerate(starts[kinds.ravel()].tolist())
        return linked(len(listing), ((rows[one], rows[other]) for one, other in pairs))

    def _plan(self, name: str, source: Source, listing: Listing) -> Plan:
        as_read = Decoder(name, listing.reader, listing.rows, listing.names, self.cache)

        # Noise and corruptions are made at each network's own size, as resizing would smooth them.
        @functools.cache
        def decoder(spec: Input) -> Decoder:
            if source.generator:
                shape = (*(source.size or self._size(spec)), spec.channels)
                return replace(as_read, reader=NoiseReader(source.generator, source.seed, shape))
            if source.corruption:
                inliers = self.sets[INLIERS]
                originals, names = Fitted(inliers, spec), inliers.samples.names
                recipe = source.corruption, source.severity, source.seed
                return replace(as_read, reader=CorruptedReader(originals, names, *recipe))
            return as_read

        @functools.cache
        def plan(spec: Input) -> tuple[Decoder, Preparation]:
            fitted = source.corruption or (source.generator and spec.size and not source.size)
            rest = spec.model_copy(update={"resize": None, "size": None}) if fitted else spec
            return decoder(untransformed(spec)), self._preparation(rest)

        return plan

    def _size(self, spec: Input) -> tuple[int, int]:
        if spec.size:
            return spec.size
        if INLIERS not in self.sets:
            raise InputError("there is no size to generate images at. Give the set a `size`.")
        height, width = self.sets[INLIERS].survey.sizes[0].tolist()
        return height, width

    def _preparation(self, spec: Input) -> Preparation:
        if spec.transform is None:
            return Preparation(spec)
        digest = loader.source_digest(self.case, spec.transform)
        digest += content_digest((), loader.installed_imports(self.case, spec.transform))
        return Preparation(spec, loader.load_object(self.case, spec.transform), digest, self.fresh)


def describe_source(source: Source) -> str:
    """The source in the case file's words, with the options that decide its samples."""
    options = source.model_dump(mode="json", exclude_defaults=True, exclude={"covers", "role"})
    options.pop("mirror", None)
    if source.generator or source.corruption or source.portion:
        options["seed"] = source.seed
    if source.corruption:
        options["severity"] = source.severity
    main = str(options.pop(str(source.kind)))
    if source.kind != "path":
        main = f"{source.kind} {main}"
    rest = "; ".join(f"{key} {_in_words(value)}" for key, value in options.items())
    return f"{main} ({rest})" if rest else main


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_in_words(inner)}" for key, inner in value.items())
    return ", ".join(map(_in_words, value)) if isinstance(value, list) else str(value)
