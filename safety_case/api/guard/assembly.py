"""Puts a guard together from the evidence. `load_guard` and the trial before sealing both do."""

from collections.abc import Callable, Mapping

from safety_case.assessment.records import Candidate
from safety_case.case.records import Case
from safety_case.data.images.pictures import PixelRange
from safety_case.data.images.preprocessing import Transform
from safety_case.errors import BundleError
from safety_case.guard.deployed import Guard
from safety_case.guard.identity import noise_pixels
from safety_case.guard.intake import Intake
from safety_case.guard.scorer import FittedSupervisor, Scorer
from safety_case.models.backends.protocol import Backend
from safety_case.models.precision import exact_arithmetic
from safety_case.scoring.records import Evidence
from safety_case.supervisors.protocol import Supervisor
from safety_case.supervisors.registry import restored
from safety_case.supervisors.state import load_state
from safety_case.tasks import task_of


def assemble_guard(
    case: Case,
    evidence: Evidence,
    candidate: Candidate,
    backend: Backend,
    class_of: Callable[[str], type[Supervisor]],
    transform: Transform | None,
    ranges: Mapping[str, PixelRange],
) -> Guard:
    """`class_of` takes the name that a supervisor has in the case."""
    spec, scores = case.models[candidate.model], evidence.models[candidate.model]
    if not scores.input_shape or not evidence.fitted_state or candidate.threshold is None:
        raise BundleError(
            "The run left the candidate without a fitted supervisor or a threshold. Mend the "
            "errors that its report lists, and run the gate again"
        )
    states = load_state(evidence.fitted_state)
    pairs = scores.checkpoints[candidate.checkpoint].pairs
    supervisors = []
    for name in (*case.supervisors[candidate.supervisor].members, candidate.supervisor):
        if name not in states or name not in pairs:
            raise BundleError(f"the bundle lacks the fitted supervisor `{name}`")
        supervisor = restored(class_of(name), pairs[name].parameters, states[name])
        supervisors.append(FittedSupervisor(name, supervisor))
    with exact_arithmetic(tf32=evidence.tf32):
        backend.inspect(Scorer(backend, spec.input).normalised(noise_pixels(scores.input_shape)))
    last = case.data.in_distribution and case.data.in_distribution.channel_order == "last"
    intake = Intake(spec.input, transform, scores.input_shape, ranges, channels_last=bool(last))
    task, threshold = task_of(spec), candidate.threshold
    return Guard(backend, intake, task, supervisors, threshold=threshold, tf32=evidence.tf32)
