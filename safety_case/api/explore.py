"""The everyday command: which candidate to pick, and what the gate will make of it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from safety_case.api.gate import blocks_in_sight, explored, now
from safety_case.api.guards.shipped import opened_case
from safety_case.api.run_case import absolute, nearby
from safety_case.api.terminal import shown_as
from safety_case.assessment import (
    Explored,
    Outlook,
    Ranked,
    Row,
    check_selectors,
    deciding_checkpoints,
    plan_checks,
    scored_sets,
    seen_in,
    traces,
)
from safety_case.bundle import Ledger, one_line, printable, runs_folder, strict_json
from safety_case.case import (
    Case,
    NamedCheckpoint,
    NamedSupervisor,
    Release,
    ThresholdRule,
    load_case,
)
from safety_case.errors import CaseError, InputError, MeasurementError, os_errors
from safety_case.files import PathLike, write_whole
from safety_case.metrics.catalogue import HARM
from safety_case.names import INLIERS, grouped
from safety_case.phrases import (
    MISSING,
    counted,
    exact_percent,
    listed,
    per_hour,
    percent,
    rough_percent,
)
from safety_case.scoring import CaseImages, Evidence, Options

FORMAT = 1
PAGE, DATA = "explore.html", "explore.json"


@dataclass(frozen=True)
class Exploration:
    suggested: Ranked
    """Its `model`, `checkpoint` and `supervisor`, and its `chance` of a release."""
    ranking: tuple[Ranked, ...]
    rows: tuple[Row, ...]
    """Every check of every pair, with its `value` and `chance`."""
    release: str
    """A `release` section to paste."""
    warnings: tuple[str, ...]
    text: str
    """What the command prints."""
    page: Path
    network_passes: int


@shown_as("Exploring")
def explore(
    case: PathLike,
    *,
    output: PathLike | None = None,
    cache: PathLike | None = None,
    ledger: PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    tf32: bool = False,
    batch_size: int | None = None,
    progress: bool = True,
) -> Exploration:
    """Rank a case's candidates on its tuning data, as `safety-case explore` does.

    It scores no verification or calibration sample, is no look, and decides nothing.

    Args:
        case: The case file. It needs neither `release` nor `requirements`.
        output: For `explore.html` and `explore.json`. By default `evidence/CASE/explore`.
        cache: The folder for decoded images and scores, which the gate shares.
        ledger: The gate's ledger, for the looks that the data has had.
        device: As for `run`.
        scheduler: As for `run`.
        tf32: As for `run`.
        batch_size: As for `run`.
        progress: Show progress on the standard error stream.

    Returns:
        The `suggested` candidate, the `ranking`, the `rows`, and a `release` section to paste.

    Raises:
        SafetyCaseError: The case has no tuning part, or no pair of it could be released.

    Example:
        >>> explore("requirements/demo.yaml", progress=False).suggested.supervisor
        'knn'
    """
    loaded = _with_pictures(load_case(Path(case), draft=True))
    _require_tuning_part(loaded)
    usual = loaded.root / Options.output
    folder = absolute(output) or runs_folder(usual, loaded.name) / "explore"
    options = Options(cache=absolute(cache) or loaded.root / Options.cache, device=device)
    options = replace(options, scheduler=scheduler, tf32=tf32, batch_size=batch_size)
    loaded, outline, options = opened_case(loaded, options)
    check_selectors(loaded, outline)
    with suppress(CaseError):
        # What the gate will run as written is run so here, so that the two agree.
        deciding = deciding_checkpoints(loaded, outline, plan_checks(loaded, outline))
        options = replace(options, deciding=deciding)
    options = replace(options, output=absolute(output) or usual, ledger=absolute(ledger))
    book = Ledger.of_project(loaded.root, options)
    images = CaseImages(loaded, options)
    evidence, tuning, outlook = explored(images, outline, book)
    sizes = (sets[INLIERS] for sets in tuning.sizes.values() if INLIERS in sets)
    if any(not size.tuning for size in sizes):
        where = loaded.place("data", "split")
        raise CaseError(f"{where}: no inlier tunes, as there are so few. Raise `data.split.tune`.")
    if (suggested := outlook.suggested) is None:
        causes = dict.fromkeys(f"{'/'.join(x.pair)}: {x.obstacle}" for x in outlook.ranking[:3])
        raise MeasurementError("\n  ".join([f"{case}: no pair could be released.", *causes]))
    warnings = (*_verified_before(book, evidence), *_blocks(loaded, evidence, suggested, book))
    release = partial(release_section, loaded)

    def pictures(model: str, dataset: str, rows: list[int]) -> dict[int, bytes]:
        """By the row in the tuning part, or for scenes among all images."""
        scores = evidence.models[model]
        if loaded.models[model].scores or not loaded.report.gallery:
            return {}
        samples = scores.sets[dataset]
        whole = rows if samples.scenes else np.flatnonzero(samples.tune)[rows].tolist()
        found = images.pictures((dataset, row) for row in whole)
        return {
            row: found[dataset, at]
            for row, at in zip(rows, whole, strict=True)
            if (dataset, at) in found
        }

    from safety_case.report import explore_page

    page = explore_page(tuning, outlook, release=release, warnings=warnings, pictures=pictures)
    tuned_on = seen_in(scored_sets(evidence), "tune"), traces(evidence, None, "tune")
    book.record_exploration(Explored(loaded.name, now().date(), *tuned_on))
    with os_errors(InputError, f"{folder}: cannot be written"):
        write_whole(folder / DATA, strict_json.dump(_as_json(loaded, outlook, warnings)))
        write_whole(folder / PAGE, page.encode(errors="replace"))
    text = "\n".join(ranking_lines(loaded, outlook, warnings, folder / PAGE))
    return Exploration(
        suggested,
        outlook.ranking,
        outlook.rows,
        release(suggested),
        warnings,
        text,
        folder / PAGE,
        evidence.network_passes,
    )


def _with_pictures(case: Case) -> Case:
    """The page stays with the team, so it has pictures unless the case says `gallery: false`."""
    if "gallery" in case.report.model_fields_set:
        return case
    return replace(case, report=case.report.model_copy(update={"gallery": True}))


def _require_tuning_part(case: Case) -> None:
    if case.data.split is None or not case.data.split.tune:
        cause = (
            "with `split: none` all samples verify" if case.data.split is None else "`tune` is 0"
        )
        raise CaseError(
            f"{case.place('data', 'split')}: `explore` reads the tuning part alone, and {cause}. "
            "Set a share aside, as in `split: {tune: 0.2}`."
        )


def _blocks(case: Case, evidence: Evidence, suggested: Ranked, ledger: Ledger) -> list[str]:
    """What will block whatever the scores are. Without a candidate, the suggested one stands in."""
    if case.release is None:
        checkpoint = NamedCheckpoint(name=suggested.checkpoint)
        supervisor = NamedSupervisor(name=suggested.supervisor)
        release = Release(model=suggested.model, checkpoint=checkpoint, supervisor=supervisor)
        case = replace(case, release=release)
    # A draft's requirements need not fit the suggested pair yet.
    with suppress(CaseError):
        return blocks_in_sight(case, evidence, ledger, now())
    return []


def _verified_before(ledger: Ledger, evidence: Evidence) -> Iterator[str]:
    if found := {one.dataset: one for one in ledger.verified(scored_sets(evidence))}:
        last = list(found.values())[-1]
        shares = (f"about {one.share:.0%} of `{name}`" for name, one in found.items())
        yield (
            f"Tuning samples have verified before, in a run of `{last.case}` on {last.date}: "
            f"{listed(shares)}. They can tune from now on, but must not verify again."
        )


def _as_json(case: Case, outlook: Outlook, warnings: tuple[str, ...]) -> strict_json.Json:
    """It holds no date and no digest, so that it changes only with the tuning data and the case."""
    pair = outlook.suggested.pair if outlook.suggested else ()
    suggested = dict(zip(("model", "checkpoint", "supervisor"), pair, strict=True))
    return {
        "format": FORMAT,
        "case": case.name,
        "suggested": suggested,
        **{part: list(map(vars, records)) for part, records in vars(outlook).items()},
        "warnings": warnings,
    }


_MOST_PAIRS, _MOST_ROWS = 8, 30
_WORTH_A_CHANGE, _HOPELESS = 0.1, 0.2


def release_section(case: Case, pair: Ranked) -> str:
    """It keeps what the case's own section says beside the candidate."""
    given, rule = case.release, case.threshold_rule
    # A given value is on the scale of the case's own candidate, which alone has that threshold.
    if rule.value is not None and pair.threshold != rule.value:
        rule = ThresholdRule()
    checkpoint = _scalar(pair.checkpoint, reserved=("last", "best"))
    lines = [
        f"model: {_scalar(pair.model)}",
        f"checkpoint: {checkpoint}",
        f"supervisor: {_scalar(pair.supervisor, reserved=('best',))}",
        f"threshold: {{{rule.typed}}}",
        *(f"{key}: {x}" for key in ("export", "attempts") if (x := getattr(given, key, None))),
    ]
    return "\n  ".join(["release:", *lines]) + "\n"


def _scalar(name: str, reserved: tuple[str, ...] = ()) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.-]*", name) and name.casefold() not in ("null", "none")
    text = name if plain else printable(json.dumps(name, ensure_ascii=False))
    return f"{{name: {text}}}" if name.casefold() in reserved else text


def ranking_lines(
    case: Case, outlook: Outlook, warnings: Sequence[str], page: Path
) -> Iterator[str]:
    best = outlook.suggested
    assert best is not None
    rows = [row for row in outlook.rows if (row.model, row.checkpoint, row.supervisor) == best.pair]
    limited = any(row.limit is not None for row in rows)
    yield f"{one_line(case.title)}\nExplored on tuning data alone. This decides nothing.\n"
    ranking = [one for one in outlook.ranking if one.obstacle is None]
    yield from _table(
        ("Model", "Checkpoint", "Supervisor", "Mean AUROC", "Chance of a release")[: 4 + limited],
        [(*x.pair, percent(x.auroc), rough_percent(x.chance)) for x in ranking[:_MOST_PAIRS]],
    )
    if more := len(outlook.ranking) - len(ranking[:_MOST_PAIRS]):
        yield f"and {more:,} more"
    if blocked := [one for one in outlook.ranking if one.obstacle]:
        first = printable(f"{' / '.join(blocked[0].pair)}: {blocked[0].obstacle}")
        yield f"Of these, {len(blocked):,} cannot be the candidate, such as {first}"
    yield f"\nWith {printable(' / '.join(best.pair))} as the candidate:"
    headings = ("Check", "Set", "Value", "Within reach", "Chance", "Samples", "Needed")
    yield from _table(headings[: 7 if limited else 4], [_cells(row) for row in rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        yield f"and {len(rows) - _MOST_ROWS:,} more"
    yield "A limit is within reach if the gate would pass it in four runs of five."
    for note, own in grouped((row for row in rows if row.note), lambda row: row.note).items():
        names = dict.fromkeys(row.requirement or row.quantity for row in own)
        yield printable(f"{listed(names)}: {note}")
    tests = sum(one.test is not None and one.blocking != "none" for one in case.requirements)
    if blind := tests + sum(row.blocking and row.chance is None for row in rows):
        yield f"The chance of a release leaves out {counted(blind, 'blocking check')}."
    other = max(outlook.alternatives, key=lambda one: one.chance, default=None)
    if other and other.chance >= (best.chance or 0) + _WORTH_A_CHANGE:
        yield (
            f"With `threshold: {{false_rejection_rate: {other.false_rejection_rate}}}` its chance "
            f"of a release would be {rough_percent(other.chance)}."
        )
    elif best.chance is not None and best.chance < _HOPELESS:
        yield "No pair is likely to pass. Improve the system or add data before you spend a look."
    yield "\nTo make it the candidate, put this in the case, in place of any `release`:\n"
    yield release_section(case, best)
    yield from (f"warning: {printable(warning)}" for warning in warnings)
    yield f"page: {nearby(page)}"


def _cells(row: Row) -> tuple[str, ...]:
    unit = "%" if "(" not in row.quantity else " pp"
    shown = per_hour if row.quantity == HARM.name else partial(percent, unit=unit)
    check = row.quantity
    if row.limit is not None:
        limit = (
            per_hour(row.limit)
            if row.quantity == HARM.name
            else exact_percent(row.limit, unit=unit)
        )
        check = f"{row.requirement} {check} {row.comparator} {limit}"
    counts = (MISSING if x is None else f"{x:,}" for x in (row.samples, row.samples_needed))
    figures = shown(row.value), shown(row.reachable), rough_percent(row.chance)
    return check, row.dataset or "", *figures, *counts


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[one_line(cell, 60) for cell in row[: len(headings)]] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
