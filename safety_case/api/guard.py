"""From an evidence bundle to the guarded classifier that it is about."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import nn

from safety_case.assessment.records import Candidate
from safety_case.bundle.format import layout
from safety_case.bundle.reading import read_bundle
from safety_case.bundle.records import Bundle
from safety_case.bundle.verify.verification import verify_bundle
from safety_case.case.sections.models import Model
from safety_case.errors import BundleError, InputError
from safety_case.guard.deployed import Guard, device_of
from safety_case.guard.identity import made_up_images, same_network, witness
from safety_case.guard.intake import Transform
from safety_case.models.backends.module.fusion import rewritten
from safety_case.models.backends.module.network import Network
from safety_case.models.checkpoints.weights import weights_digest
from safety_case.models.precision import exact_arithmetic
from safety_case.scoring.records import CheckpointScores
from safety_case.supervisors.protocol import Supervisor
from safety_case.supervisors.registry import BUILT_IN, as_supervisor_class, create
from safety_case.supervisors.state import load_state


def load_guard(
    bundle: str | Path,
    model: nn.Module,
    *,
    allow_unreleased: bool = False,
    key: str | Path | None = None,
    supervisors: Mapping[str, type[Supervisor]] | None = None,
    transform: Transform | None = None,
) -> Guard:
    """A module that classifies or rejects images as the bundle's release candidate did.

    `model` must hold the assessed weights; the guard works on a copy, on the same device. The
    bundle must verify, under the public key `key` if one is given, and must be released today
    unless `allow_unreleased`. No code that a bundle names is run: pass your own supervisor classes
    in `supervisors`, by their names in the case, and the case's `input.transform` as `transform`.

    Raises `BundleError` when the bundle or the weights are refused, else `InputError`.
    """
    if not isinstance(model, nn.Module):
        raise InputError(
            f"`model` must be the network with its weights loaded, not {type(model).__name__}"
        )
    # Resolved once, because `latest` may move between the check and the reading.
    folder = layout.locate(Path(bundle)).resolve()
    stored, candidate = _released(folder, None if key is None else Path(key), allow_unreleased)
    scores = stored.evidence.models.get(candidate.model)
    if scores is not None and scores.from_table:
        raise BundleError(
            f"{folder}: `{candidate.model}` was assessed from a table, so the bundle knows no "
            "weights to guard. Assess the network itself"
        )
    threshold, state = candidate.threshold, stored.evidence.fitted_state
    if scores is None or state is None or threshold is None or math.isnan(threshold):
        raise BundleError(
            f"{folder}: the run left the candidate without a fitted supervisor or a threshold. "
            "Mend the errors that its report lists, and run the gate again"
        )

    spec, checkpoint = stored.case.models[candidate.model], scores.checkpoints[candidate.checkpoint]
    _check_transform(spec, transform)
    tf32 = "TF32" in (stored.evidence.precision or "")
    with torch.inference_mode(False), exact_arithmetic(tf32=tf32):
        if (digest := weights_digest(model.state_dict())) != candidate.weights_digest:
            raise BundleError(
                f"{folder}: these are not the weights that were assessed. Their digest is "
                f"{digest}, and that of {candidate.model}/{candidate.checkpoint} is "
                f"{candidate.weights_digest}. Load that checkpoint into the model first"
            )
        members = stored.case.supervisors[candidate.supervisor].members
        return Guard(
            _network(model, spec, checkpoint, scores.input_shape),
            input=spec.input,
            supervisors=_fitted(
                stored, checkpoint, (*members, candidate.supervisor), state, supervisors or {}
            ),
            name=candidate.supervisor,
            members=members,
            threshold=threshold,
            transform=transform,
            shape=scores.input_shape,
            tf32=tf32,
        )


def _released(folder: Path, key: Path | None, allow_unreleased: bool) -> tuple[Bundle, Candidate]:
    verification = verify_bundle(folder, key=key, require_release=not allow_unreleased)
    if not verification.ok:
        lines = [f"{folder}: no guard can be made from this bundle:", *verification.problems]
        if not allow_unreleased and _is_only_unreleased(folder, key):
            lines.append(
                "It is not released. To try it all the same, pass `allow_unreleased=True`."
            )
        raise BundleError("\n  ".join(lines))
    stored = read_bundle(folder)
    if stored.assessment.candidate is None:
        raise BundleError(
            f"{folder}: there is no candidate to guard. Declare `release` in the case file, and "
            "see that its checkpoint can be scored"
        )
    return stored, stored.assessment.candidate


def _is_only_unreleased(folder: Path, key: Path | None) -> bool:
    return verify_bundle(folder, key=key).ok and bool(read_bundle(folder).assessment.candidate)


def _check_transform(spec: Model, transform: Transform | None) -> None:
    if spec.input.transform is not None and transform is None:
        raise InputError(
            f"the model was assessed with the transform `{spec.input.transform}`. A bundle's code "
            "is never run, so import it yourself and pass it as `transform=`"
        )
    if spec.input.transform is None and transform is not None:
        raise InputError("the model was assessed without a transform; leave out `transform=`")


def _fitted(
    stored: Bundle,
    checkpoint: CheckpointScores,
    names: tuple[str, ...],
    content: bytes,
    own: Mapping[str, type[Supervisor]],
) -> dict[str, Supervisor]:
    methods = {name: stored.case.supervisors[name].method for name in names}
    for name in own:
        if name not in stored.case.supervisors or methods.get(name) in BUILT_IN:
            raise InputError(
                f"`supervisors=` is for the case's own classes, and `{name}` is not one of them"
            )
    states, fitted = load_state(content), {}
    for name, method in methods.items():
        if method not in BUILT_IN and name not in own:
            raise InputError(
                f"the supervisor `{name}` is `{method}`. A bundle's code is never run, so import "
                f"the class yourself and pass `supervisors={{{name!r}: TheClass}}`"
            )
        if name not in states or name not in checkpoint.pairs:
            raise BundleError(f"the bundle lacks the fitted supervisor `{name}`")
        cls = BUILT_IN.get(method) or as_supervisor_class(own[name], name)
        fitted[name] = create(cls, checkpoint.pairs[name].parameters)
        fitted[name].state = states[name]
    return fitted


def _network(
    model: nn.Module, spec: Model, checkpoint: CheckpointScores, shape: tuple[int, ...] | None
) -> Network:
    if shape is None:
        raise BundleError("the bundle does not record the shape of the images that were assessed")
    device = device_of(model)
    probe = made_up_images(spec.input, shape, device)
    network = Network(model, features=spec.features, output=spec.output, device=device)
    network.inspect(probe)
    if network.classes != checkpoint.classes or (
        checkpoint.witness
        and not same_network(checkpoint.witness, witness(network, spec.input, shape, device))
    ):
        raise BundleError(
            "this network has the assessed weights but computes other logits from them. Build it "
            f"as the assessed one was: `{spec.factory}`, with the same source and `args`"
        )
    if not checkpoint.rewrites:
        return network
    rewrite = rewritten(network, probe, only=checkpoint.rewrites)
    if lost := [name for name in checkpoint.rewrites if name not in rewrite.applied]:
        warnings.warn(
            f"The guard runs without {', '.join(lost)}, so its scores may differ from the recorded "
            f"ones by rounding. {rewrite.note}",
            stacklevel=3,
        )
    return rewrite.network
