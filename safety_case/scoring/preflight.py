"""What a case will be checked on, found without any inference.

It refuses `checkpoint: last` where training may have ended with another checkpoint. It writes out
`input: auto` from the network's library, and holds our preprocessing to that library's own.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case import AUTO, Case, Input, Model, find_module
from safety_case.data import TrainingLog
from safety_case.errors import CaseError, InputError, SafetyCaseError, blaming
from safety_case.models import (
    ModelFile,
    dependency_digests,
    find_checkpoints,
    later_run,
    require_onnx,
    supervisor_dependencies,
)
from safety_case.progress import stage
from safety_case.scoring.checkpoint_choice import chosen_checkpoint
from safety_case.scoring.faults import attempt
from safety_case.scoring.records import RESULTS, CheckpointName, ModelOutline, Outline
from safety_case.tasks import TASKS

if TYPE_CHECKING:
    from safety_case.models import Preprocessor


def outline_case(case: Case) -> Outline:
    """Look at everything that the case points to. A `CaseError` lists every problem found."""
    problems: list[str] = []

    @contextmanager
    def noted(*keys: str) -> Iterator[None]:
        try:
            yield
        except CaseError as error:
            problems.extend(error.problems)
        except (SafetyCaseError, OSError) as error:
            place = f"{case.place(*keys)}: "
            problems.append(place + str(error).removeprefix(place))

    outline: Outline = {}
    datasets = tuple(name for name, source in case.data.ood.items() if source.role != "tune")
    for name, model in case.models.items():
        if model.scores is not None:
            # Not at the top: the auditor's install has no pyarrow.
            from safety_case.scoring.tables import artifact_of, outline_table

            with noted("models", name, "scores"):
                outline[name] = outline_table(case, name)
            if model.artifact is not None and name in outline:
                with noted("models", name, "artifact"):
                    artifact_of(case, name, outline[name].names)
            continue
        if model.detections:
            with noted("models", name, "detections"):
                outline[name] = _outline_results(case, name, datasets)
            continue
        with noted("models", name, "depends_on"):
            dependency_digests(case, name)
        with noted("models", name, "file" if model.file else "checkpoints"):
            found = find_checkpoints(case, name)
            checkpoints = tuple(CheckpointName(one.name, one.epoch, one.step) for one in found)
            outline[name] = ModelOutline(checkpoints, tuple(case.supervisors), datasets)

    with noted("supervisors"):
        supervisor_dependencies(case)
    release = case.release
    if release is not None and release.checkpoint == "last" and release.model in outline:
        with noted("release", "checkpoint"):
            require_clear_last(case, release.model, outline[release.model])
    with noted("models"):
        TASKS[case.task].require_packages()
    if case.release is not None and case.release.export:
        with noted("release", "export"):
            require_onnx("Exporting the guard", "onnxruntime", "onnxscript")
    for keys, reference in _references(case):
        with noted(*keys), stage(f"Importing {reference}"):
            find_module(case, reference)
    if any(model.scores is None for model in case.models.values()):
        # Not at the top: a case of score tables needs no image library.
        from safety_case.data import check_sources

        with noted("data"):
            check_sources(case)
    if problems:
        raise CaseError(*dict.fromkeys(problems))
    return outline


def _outline_results(case: Case, model: str, datasets: tuple[str, ...]) -> ModelOutline:
    spec = case.models[model]
    for path in map(case.path, filter(None, [*spec.detections.values(), spec.artifact])):
        if not path.is_file():
            raise InputError(f"there is no file {path}. Paths are relative to the case file.")
    return ModelOutline((CheckpointName(RESULTS, None),), tuple(case.supervisors), datasets)


def _references(case: Case) -> Iterator[tuple[tuple[str, ...], str]]:
    """The user's code that scoring will load, each with its place in the case file."""
    for name, model in case.models.items():
        if model.factory is not None and ":" in model.factory:
            yield ("models", name, "factory"), model.factory
        if model.decode is not None:
            yield ("models", name, "decode"), model.decode
        if model.input.transform is not None:
            yield ("models", name, "input", "transform"), model.input.transform
    for name, spec in case.supervisors.items():
        if ":" in spec.method:
            yield ("supervisors", name, "method"), spec.method


def require_clear_last(case: Case, model: str, outline: ModelOutline) -> None:
    """Raises where a checkpoint of a later run, or one without an epoch, has other weights."""
    last = chosen_checkpoint("last", outline, None)
    if last is None or len(outline.names) == 1:
        return
    dated = [at.name for at in outline.checkpoints if (at.epoch, at.step) != (None, None)]
    undated = [name for name in outline.names if name not in (last, *dated)]
    content: Callable[[str], str]
    if case.models[model].scores is not None:
        if not undated:
            return
        content = _table_digests(case, model).__getitem__
    else:
        paths = {one.name: one.path for one in find_checkpoints(case, model) if one.path}
        _require_one_run(paths[last], paths.values())
        content = cache(partial(_weights_digest, case, model, paths))
    for name in undated:
        is_best = "best" in name.lower()
        if is_best and not dated:
            continue  # Its trainer has itself called another file the last.
        originals = [last, *reversed(dated)] if is_best else [last]
        if content(name) not in map(content, originals):
            raise InputError(
                f"`last` cannot be told: it would be `{last}`, but `{name}` has no epoch, differs "
                f"from it and may be later. Name the checkpoint that ships under `release`, as in "
                f"`checkpoint: {{name: {name}}}`."
            )


def _require_one_run(last: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        if later_run(path, last):
            raise InputError(
                f"`last` cannot be told: {last} has the highest epoch, but {path} may be later. "
                "Narrow the pattern to one run, or name the checkpoint in `release`."
            )


def _weights_digest(case: Case, model: str, paths: dict[str, Path], name: str) -> str:
    """A file that cannot be read is like no other."""
    from safety_case.models import saved_digest

    spec, path = case.models[model], paths[name]
    try:
        return ModelFile(path).identity if spec.file else saved_digest(path, key=spec.state_key)
    except InputError:
        return str(path)


def _table_digests(case: Case, model: str) -> dict[str, str]:
    """A table shows no weights, so its checkpoints go by their results."""
    from safety_case.scoring.tables import logit_table, score_table

    if table := logit_table(case, model):
        return {name: _digest(by_set.values()) for name, by_set in table.logits.items()}
    digests = {}
    for name, at in score_table(case, model).checkpoints.items():
        scores = [values for pair in at.pairs.values() for values in pair.scores.values()]
        digests[name] = _digest([*scores, *at.predictions.values()])
    return digests


def _digest(arrays: Iterable[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for values in arrays:
        digest.update(values.tobytes())
    return digest.hexdigest()


def log_of(case: Case, model: str, outline: ModelOutline) -> TrainingLog | None:
    """A model's training log. No verdict rests on it, so one that cannot be read stops nothing."""
    if (typed := case.models[model].log) is None:
        return None
    from safety_case.data import read_training_log

    with attempt(f"Reading `{typed}`") as tried:
        epochs = {checkpoint.name: checkpoint.epoch for checkpoint in outline.checkpoints}
        return read_training_log(case.path(typed), epochs)
    return TrainingLog((), {}, problems=(str(tried.error),))


# Libraries resize with Pillow or with torch, and the two round differently.
_GREY_LEVELS = 3
_SHAPES = ((300, 600), (180, 90))
_BY_HAND = "Write `input` out, as your evaluation code has it."


def with_inputs(case: Case) -> Case:
    """The case with every `input: auto` written out, as its bundle will record it."""
    models, problems = dict(case.models), list[str]()
    for name in (name for name, model in case.models.items() if model.input_from == AUTO):
        try:
            models[name] = _resolved(case, name)
        except CaseError as error:
            problems += error.problems
        except SafetyCaseError as error:
            problems.append(f"{case.place('models', name, 'input')}: `input: auto`: {error}")
    if problems:
        raise CaseError(*problems)
    return replace(case, models=models)


def _resolved(case: Case, name: str) -> Model:
    from safety_case.models import build_model, find_checkpoints, find_preprocessor

    model = case.models[name]
    files = [] if model.training else [one.path for one in find_checkpoints(case, name) if one.path]
    with blaming(InputError, "reading the preprocessing raised", _BY_HAND):
        if (found := find_preprocessor(model, files, partial(build_model, case, name))) is None:
            raise InputError(
                "there is no preprocessor_config.json with the weights, no `pretrained_cfg` of "
                "timm's and no `weights` of torchvision's. " + _BY_HAND
            )
        # A whole frame may be stretched to `size`, but not cropped to it.
        streams = TASKS[model.task].streams
        for keys in found.readings:
            with suppress(ValueError):
                spec = Input.model_validate(keys | {"resize": None} if streams else keys)
                if _agrees(spec, found):
                    return model.model_copy(update={"input": spec, "input_from": found.origin})
    steps = "stretch" if streams else "resize, crop"
    raise InputError(f"{found.origin} does more than {steps} and normalise. {_BY_HAND}")


def _agrees(spec: Input, found: "Preprocessor") -> bool:
    """On noise, which shows any other filter, size or shift."""
    import torch

    from safety_case.data import prepare, to_pil
    from safety_case.models import Normalisation

    for shape in _SHAPES:
        noise = np.random.default_rng(0).integers(40, 216, (*shape, spec.channels), dtype=np.uint8)
        pixels = torch.tensor(prepare(noise, spec))[None]
        ours = Normalisation(spec, torch.device("cpu"))(pixels)[0]
        theirs = found.apply(to_pil(noise))
        allowed = _GREY_LEVELS / 255 * spec.scale / min(spec.std)
        if ours.shape != theirs.shape or not (ours - theirs).abs().max() <= allowed:
            return False
    return True
