"""Models whose scores or logits were computed elsewhere."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case import Case, SupervisorSpec, supervisor_need
from safety_case.data import Mask, Part, SampleSet, ScoreTable, SetRows
from safety_case.errors import CaseError, InputError, suggestion
from safety_case.files import file_digest
from safety_case.models import ModelFile, epoch_in_name, epochs_in_names, steps_in_names
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring import records
from safety_case.supervisors import METHODS, NETWORK_NEEDS, TRAINING_NEEDS

_COLUMNS_AT_ONCE, _VALUES_AT_ONCE = 32, 1 << 20


class LogitTable:
    def __init__(self, found: ScoreTable) -> None:
        _check_logits(found)
        self.sets, self.digest = found.sample_sets, found.table.digest
        self.overlaps, self.width = found.overlaps, found.values.shape[1]
        self.logits = _lined_up(found, found.values)
        self.features = {} if found.features is None else _lined_up(found, found.features)


def _lined_up(found: ScoreTable, values: NDArray[Any]) -> dict[str, dict[str, NDArray[Any]]]:
    """By checkpoint and data set. A sample that the table lacks there has NaN."""

    def taken(rows: NDArray[Any]) -> NDArray[Any]:
        own = np.empty((len(rows), values.shape[1]), values.dtype)
        for column in range(0, values.shape[1], _COLUMNS_AT_ONCE):
            some = slice(column, column + _COLUMNS_AT_ONCE)
            own[:, some] = values[:, some][rows]
        own[rows < 0] = np.nan
        return own

    return {
        checkpoint: {name: taken(each.rows[at, 0]) for name, each in found.sets.items()}
        for at, checkpoint in enumerate(found.checkpoints)
    }


_last_read: dict[str, tuple[Case, ScoreTable]] = {}
"""By model. A run looks at a table three times, and parsing a large one takes seconds."""


def _read(case: Case, model: str) -> ScoreTable:
    reader, found = _last_read.get(model, (None, None))
    with suppress(OSError):
        if found and reader is case and file_digest(found.table.path) == found.table.digest:
            return found
    found = ScoreTable(case, model)
    if found.has_logits and found.values.shape[1] == 1:
        found.values = _two_classes(found)
    _last_read.clear()
    _last_read[model] = (case, found)
    return found


def _two_classes(found: ScoreTable) -> NDArray[Any]:
    """The columns for the classes 0 and 1, from a table that has only the one for class 1."""
    single, finite = found.values, found.values[np.isfinite(found.values)]
    if found.output_kind == "probabilities":
        return np.hstack([1 - single, single])
    if found.output_kind == "log_probabilities":
        # Clipped, so that a row stays finite and a value above 0 is refused at its place.
        return np.hstack([np.log(-np.expm1(single.clip(max=-1e-37))), single])
    if finite.size and finite.min() >= 0 and finite.max() <= 1:
        raise InputError(
            f"{found.table}: its single logit stays between 0 and 1, as after a sigmoid. Save the "
            "values from before the sigmoid, or else add `output_kind: probabilities`."
        )
    return np.hstack([-single / 2, single / 2])


def outline_table(case: Case, model: str) -> records.ModelOutline:
    """Reads the whole table, so that `validate` finds whatever a run would refuse."""
    found = _read(case, model)
    sets = found.sample_sets
    if found.has_logits:
        _check_logits(found)
        problems = list(_logit_conflicts(case, model, found, sets))
        predicts = True
    else:
        predicts = any(INLIERS in each.predictions for each in _scores(found, {}).values())
        problems = list(_score_conflicts(case, model, found))
    problems += _lost_groups(case, found, sets)
    if problems:
        raise CaseError(*problems)
    return records.ModelOutline(
        checkpoints=_checkpoints(found),
        supervisors=tuple(case.supervisors) if found.has_logits else found.supervisors,
        datasets=_outliers_that("verify", case, sets),
        labelled=predicts and sets[INLIERS].labels is not None,
    )


def score_table(case: Case, model: str, tuning_only: bool = False) -> records.ModelScores:
    found = _read(case, model)
    _last_read.clear()
    if found.has_logits:
        raise InputError(f"{found.table}: the table holds logits, which supervisors must score.")
    sets, digest = found.sample_sets, found.table.digest
    read = {name: one.tune for name, one in sets.items() if tuning_only}
    overlaps, scores = found.overlaps, _scores(found, read)
    return records.ModelScores(
        found.source, True, sets, scores, source_digest=digest, overlaps=overlaps
    )


def logit_table(case: Case, model: str) -> LogitTable | None:
    """None for a table of scores."""
    found = _read(case, model)
    if not found.has_logits:
        return None
    _last_read.clear()
    return LogitTable(found)


def surveyed_table(case: Case, model: str) -> records.ModelScores:
    """A table's results as far as they need no supervisor: all of its scores, or only its sets."""
    if table := logit_table(case, model):
        blank = records.ModelScores.unscored(case.models[model], None)
        return replace(blank, sets=table.sets, overlaps=table.overlaps)
    return with_artifact(case, model, score_table(case, model))


def artifact_of(case: Case, model: str, checkpoints: Collection[str]) -> ModelFile:
    if len(checkpoints) > 1:
        raise InputError(
            f"one file cannot have produced the table's {len(checkpoints)} checkpoints. Give each "
            "artifact a model and a table of its own."
        )
    return ModelFile(case.path(str(case.models[model].artifact)))


def with_artifact(case: Case, model: str, scores: records.ModelScores) -> records.ModelScores:
    """The table's one checkpoint is then that file."""
    if case.models[model].artifact is None:
        return scores
    file = artifact_of(case, model, scores.checkpoints)
    named = {
        name: replace(
            at,
            file=file.path.name,
            file_digest=file.digest,
            weights_digest=file.identity,
            external=file.external,
        )
        for name, at in scores.checkpoints.items()
    }
    return replace(scores, checkpoints=named)


def _outliers_that(part: Part, case: Case, sets: dict[str, SampleSet]) -> tuple[str, ...]:
    excluded = {name for name, source in case.data.ood.items() if source.role not in (None, part)}
    return tuple(name for name in sets if sets[name].kind == "outlier" and name not in excluded)


def _checkpoints(found: ScoreTable) -> tuple[records.CheckpointName, ...]:
    given, steps = found.epochs(), steps_in_names(found.checkpoints)

    try:
        named = epochs_in_names([name for name in found.checkpoints if name not in given])
    except InputError as error:
        raise InputError(f"{found.table}: {error} Or add a column `epoch`.") from error

    def in_name(name: str) -> int | None:
        plain = name.isdecimal() and len(name) < 10
        return int(name) if plain else named.get(name, epoch_in_name(name))

    def order(checkpoint: records.CheckpointName) -> tuple[bool, int, bool]:
        numbered = in_name(checkpoint.name) is not None
        return checkpoint.epoch is None, checkpoint.epoch or 0, numbered

    names = (
        records.CheckpointName(name, given.get(name, in_name(name)), steps.get(name))
        for name in found.checkpoints
    )
    return tuple(sorted(names, key=order))


def _scores(found: ScoreTable, read: Mapping[str, Mask]) -> dict[str, records.CheckpointScores]:
    """Of a set in `read`, only those samples need a score and a prediction."""
    return {each.name: _checkpoint_scores(found, each, read) for each in _checkpoints(found)}


def _checkpoint_scores(
    found: ScoreTable, checkpoint: records.CheckpointName, read: Mapping[str, Mask]
) -> records.CheckpointScores:
    index = found.checkpoints.index(checkpoint.name)
    pairs = {name: records.PairScores() for name in found.supervisors}
    predictions = {}
    error = None
    for name, each in found.sets.items():
        if not (due := read.get(name, np.ones(len(each.samples), np.bool_))).any():
            continue
        needed = replace(each, samples=each.samples[due]) if name in read else each
        for (supervisor, pair), rows in zip(pairs.items(), each.rows[index], strict=True):
            if gap := _gap(found, needed, rows[due], f"`{supervisor}` at `{checkpoint.name}`"):
                pair.errors[name] = gap
            else:
                pair.scores[name] = found.values[rows, 0].astype(np.float64, copy=False)
        predicted = found.predictions(name, index)
        if predicted[due].min() >= 0:
            predictions[name] = predicted
        elif name == INLIERS and (found.predicted.codes[each.rows[each.rows >= 0]] >= 0).any():
            error = (
                f"{found.table}: sample `{each.samples[np.argmin(predicted)]}` of `{name}` has no "
                f"prediction at `{checkpoint.name}`."
            )
    return records.CheckpointScores(
        checkpoint.name, checkpoint.epoch, predictions=predictions, pairs=pairs, error=error
    )


def _gap(found: ScoreTable, each: SetRows, rows: NDArray[Any], series: str) -> str | None:
    """Why a series cannot be measured. Leaving the bad samples out would flatter it."""
    missing = np.flatnonzero(rows < 0)
    if len(missing) == len(rows):
        return f"{found.table}: there are no rows of `{each.name}` for {series}."
    if missing.size:
        return (
            f"{found.table}: {series} lacks {len(missing)} of the {len(rows)} samples of "
            f"`{each.name}` that other rows have, first sample `{each.samples[missing[0]]}`."
        )
    unusable = np.flatnonzero(~np.isfinite(found.values[rows, 0]))
    if unusable.size:
        first = unusable[0]
        what = "blank or NaN" if np.isnan(found.values[rows[first], 0]) else "infinite"
        more = f", and {len(unusable) - 1} more are not finite" if len(unusable) > 1 else ""
        return (
            f"{found.table.place(rows[first])}: the score of sample `{each.samples[first]}` of "
            f"`{each.name}` is {what} for {series}{more}."
        )
    return None


def _finite_rows(found: ScoreTable) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[Any]]:
    """Those rows, with the least and the greatest value of each."""
    least, most = (np.asarray(of(found.values, axis=1), np.float64) for of in (np.min, np.max))
    rows = np.flatnonzero(np.isfinite(least) & np.isfinite(most))
    return rows, least[rows], most[rows]


def _check_logits(found: ScoreTable) -> None:
    rows, least, most = _finite_rows(found)
    kind = found.output_kind
    # Rounding to eight bits moves the sums.
    within = rows.size and least.min() >= 0 and most.max() <= 1.01
    if within and np.quantile(np.abs(found.values.sum(1, np.float64)[rows] - 1), 0.9) < 0.1:
        if kind != "probabilities":
            raise InputError(
                f"{found.table}: the rows sum to 1, so these are probabilities. Save the logits, "
                "from before the softmax, or else add `output_kind: probabilities`."
            )
    elif kind != "logits":
        low, high = (0, 1) if kind == "probabilities" else (-np.inf, 0)
        if (outside := (least < low) | (most > high + 1e-6)).any():
            raise InputError(
                f"{found.table.place(rows[np.argmax(outside)])}: these are no {kind}, as the "
                "model's `output_kind` says. Correct it, or remove it."
            )
    predicted = found.predicted.codes[rows]
    wrong = (predicted >= 0) & (found.values[rows, predicted] < most)
    if wrong.any():
        raise InputError(
            f"{found.table.place(rows[np.argmax(wrong)])}: `prediction` is not the class of the "
            "largest logit. Check the order of the logits, or remove the column."
        )


def _lost_groups(case: Case, found: ScoreTable, sets: dict[str, SampleSet]) -> Iterator[str]:
    for name, samples in sets.items():
        if name != TRAIN and case.data.source(name).group_columns and samples.groups is None:
            yield (
                f"{case.place(*case.data.keys_of(name), 'group')}: the samples of `{name}` come in "
                f"groups, but {found.table} would count them as independent. Fill its column "
                "`group`."
            )


def _score_conflicts(case: Case, model: str, found: ScoreTable) -> Iterator[str]:
    if len(case.models) == 1:
        for name in case.supervisors:
            if name not in found.supervisors:
                yield (
                    f"{case.place('supervisors', name)}: {found.table} has no scores of `{name}`, "
                    f"and no network to compute them.{suggestion(name, found.supervisors)}"
                )
    if found.output_kind != "logits":
        where = case.place("models", model, "output_kind")
        yield f"{where}: {found.table} holds finished scores, not outputs. Remove it."
    column = case.models[model].confidence_column
    value = case.release.threshold.value if case.release and case.release.model == model else None
    if column and value is not None and value > 0 and not (found.values > 0).any():
        yield (
            f"{case.place('release', 'threshold', 'value')}: this threshold accepts everything, "
            f"since the score is `{column}` negated. To accept confidences above {value:g}, write "
            f"`value: {-value:g}`."
        )


def _logit_conflicts(
    case: Case, model: str, found: ScoreTable, sets: dict[str, SampleSet]
) -> Iterator[str]:
    if not case.supervisors:
        yield (
            f"{case.place('models', model, 'scores')}: a table of logits needs supervisors to "
            "score it. Add `supervisors`, such as `supervisors: [baseline, energy]`."
        )
    rows, _, most = _finite_rows(found)
    if found.output_kind == "logits" and rows.size and most.max() <= 1e-6:
        blocks = np.array_split(rows, 1 + found.values.size // _VALUES_AT_ONCE)
        totals = (np.logaddexp.reduce(found.values[x], 1, np.float64) for x in blocks)
        normalised = all((np.abs(total) < 0.01).all() for total in totals)
        for name, spec in case.supervisors.items():
            method = METHODS.get(spec.method)
            if normalised and method and not method.cls.takes_probabilities:
                yield (
                    f"{case.place('supervisors', name)}: `{name}` needs true logits, and "
                    f"{found.table} holds a log-softmax. Save the logits from before it."
                )
    # Beside a network the case may rightly hold supervisors that this table cannot feed; their
    # checks then have the verdict `error`.
    if any(other.scores is None for other in case.models.values()):
        return
    tuning_sets = len(_outliers_that("tune", case, sets))
    for name, spec in case.supervisors.items():
        need = _beyond_table(spec, found, sets) or supervisor_need(
            spec, case.data, has_training=TRAIN in sets, tuning_sets=tuning_sets
        )
        if need:
            yield f"{case.place('supervisors', name)}: {need}"


def _beyond_table(
    spec: SupervisorSpec, found: ScoreTable, sets: dict[str, SampleSet]
) -> str | None:
    needs = spec.known_needs
    if needs & NETWORK_NEEDS:
        return f"`{spec.name}` needs the network's gradients. On logits, give it `epsilon: 0`."
    if "features" in needs and found.features is None:
        return f"`{spec.name}` needs the network's features, which this table of logits lacks."
    if "head" in needs:
        return f"`{spec.name}` needs the weights of the final layer, which a table lacks."
    if needs & TRAINING_NEEDS and (TRAIN not in sets or sets[TRAIN].labels is None):
        return f"`{spec.name}` is fitted on labelled rows of the dataset `{TRAIN}`. Add them."
    return None
