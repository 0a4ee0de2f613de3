"""Identifies the code behind a network without running it."""

import hashlib
from pathlib import Path

from safety_case.case.records import Case
from safety_case.case.sections.models import BUILT_IN_MODELS
from safety_case.case.usercode.loader import source_digest
from safety_case.files import file_digest


def code_digest(case: Case, model: str) -> str:
    """A digest of the factory's name and of the source of all project code that it imports."""
    factory = case.models[model].factory
    assert factory is not None
    if factory in BUILT_IN_MODELS:
        sources = sorted(Path(__file__).with_name("architectures").glob("*.py"))
        parts = [factory, *map(file_digest, sources)]
    else:
        parts = [factory.rpartition(":")[2], source_digest(case, factory)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
