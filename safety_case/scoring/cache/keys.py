"""Cache keys. They cover the content that is known to matter, and the spot check finds the rest."""

import hashlib
import json
from collections.abc import Iterable

import torch

from safety_case.case.records import Case
from safety_case.case.usercode.loader import installed_imports, source_digest
from safety_case.case.usercode.packages import content_digest
from safety_case.models.backends.protocol import Backend
from safety_case.scoring.schedule.jobs import Job
from safety_case.version import __version__, tool_digest


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


def software_key() -> str:
    return key_of(__version__, tool_digest(), str(torch.__version__))


def model_key(job: Job, backend: Backend) -> str:
    """Of all but the weights, which name the checkpoint, and the pixels, which name a block."""
    model = job.case.models[job.model]
    return key_of(
        software_key(),
        [code_key(job.case, str(model.factory), backend.code()), list(job.dependencies.values())],
        [model.args, model.features, model.output, model.input.mean, model.input.std],
        [backend.device.type, job.tf32],
    )


def code_key(case: Case, reference: str, classes: Iterable[type]) -> str:
    named = source_digest(case, reference) if ":" in reference else reference
    return key_of(named, content_digest(classes, installed_imports(case, reference)))
