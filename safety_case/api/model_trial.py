"""For `validate`: tries each model file on a few made-up images, to learn what it can serve."""

from collections.abc import Callable

from safety_case.api.gate import Gate
from safety_case.assessment.checks.plan import awaits_supervisor, blocks, reference_of
from safety_case.case.records import Case
from safety_case.case.validation.coherence import NO_GRADIENTS
from safety_case.errors import MeasurementError, SafetyCaseError
from safety_case.models.checkpoints.discovery import find_checkpoints
from safety_case.supervisors.needs import unserved
from safety_case.supervisors.protocol import Need

_USUAL_SIZE = (224, 224)

Lacks = Callable[[Need], str | None]


def tried_models(gate: Gate) -> tuple[list[str], list[str]]:
    """What would keep the release from being decided, and what would only spoil other checks."""
    case, plan = gate.case, gate.plan
    models = [name for name, one in case.models.items() if one.file or one.output_kind != "logits"]
    exports = case.release is not None and case.release.export is not None
    if not models and not exports:
        return [], []
    from safety_case.scoring.schedule.planning import plan_supervisors

    planned = plan_supervisors(case, list(case.supervisors))
    refusals: list[str] = []
    cautions: list[str] = []
    # The best supervisor is chosen among those that work.
    named = not awaits_supervisor(case, gate.outline)
    if exports and plan.release is not None and named:
        shipped = (plan.release.supervisor, *case.supervisors[plan.release.supervisor].members)
        refusals += [
            f"{case.place('release', 'export')}: {NO_GRADIENTS.format(name=name)}"
            for name in shipped
            if "gradients" in planned[name].needs
        ]
    blocking = [check for check in plan.checks if blocks(case, check, plan.release)]
    others = (reference_of(gate.outline, plan.release, check) for check in blocking)
    deciding = {(x.model, x.supervisor) for x in (*blocking, *others, plan.release) if x}
    deciding |= {
        (model, member)
        for model, name in deciding
        if name is not None and name in case.supervisors
        for member in case.supervisors[name].members
    }
    for model in models:
        try:
            lacks = _lacks(case, model)
        except SafetyCaseError as error:
            refusals.append(f"{case.place('models', model, 'file')}: {error}")
            continue
        kind = case.models[model].output_kind
        for name, one in planned.items():
            if not one.error and (why := unserved(one.needs, one.takes_probabilities, kind, lacks)):
                found = (
                    f"{case.place('supervisors', name)}: `{name}` cannot serve `{model}`: {why}."
                )
                (refusals if named and (model, name) in deciding else cautions).append(found)
    return refusals, cautions


def _lacks(case: Case, model: str) -> Lacks:
    """Every file is opened, and the last is tried."""
    spec = case.models[model]
    if not spec.file:
        return lambda need: None
    import torch

    from safety_case.guard.identity import noise_pixels
    from safety_case.guard.scorer import Scorer
    from safety_case.models.backends.files.choice import file_backend
    from safety_case.models.backends.files.contents import ModelFile

    for checkpoint in find_checkpoints(case, model):
        assert checkpoint.path is not None
        file = ModelFile(checkpoint.path)
        backend = file_backend(file, spec, torch.device("cpu"), any_device=False, tf32=False)
    size = spec.input.size or backend.form.size(spec.input.channels)
    pixels = noise_pixels((spec.input.channels, *(size or _USUAL_SIZE)))
    try:
        backend.inspect(Scorer(backend, spec.input).normalised(pixels))
    except MeasurementError:
        # Only the data tells the size then, or only the transform the shape.
        if size is not None and spec.input.transform is None:
            raise
    return backend.lacks
