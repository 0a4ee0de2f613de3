"""A whole case, validated."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from safety_case.case.narrative import CitedEvidence, Context, Hazard, Published, ReportOptions
from safety_case.case.networks import Model
from safety_case.case.requirements import Release, Requirement, Waiver
from safety_case.case.sources import Data
from safety_case.case.supervision import SupervisorSpec


@dataclass(frozen=True)
class Case:
    name: str
    """The stem of the file."""
    file: Path
    root: Path
    """The project: the parent of the `requirements/` that holds the file, else the working one."""
    source: bytes
    presets: Mapping[str, bytes]
    """The preset files that the case uses, by name, so that it can be read again elsewhere."""
    title: str
    context: Context
    hazards: Mapping[str, Hazard]
    models: Mapping[str, Model]
    data: Data
    supervisors: Mapping[str, SupervisorSpec]
    release: Release | None
    requirements: tuple[Requirement, ...]
    waivers: tuple[Waiver, ...]
    evidence: CitedEvidence
    report: ReportOptions
    published: Published | None
    lines: Mapping[tuple[str | int, ...], int]

    def place(self, *keys: str | int) -> str:
        """`file:line` of a key such as `("requirements", 2, "check")`, or of its nearest parent."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return f"{self.file}:{self.lines.get(keys, 1)}"

    def path(self, typed: str) -> Path:
        """A path from the case file, with variables expanded, anchored at the file's folder."""
        return self.file.resolve().parent / typed
