"""The unit of work: one checkpoint. The same records go to a thread or to a cluster."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from safety_case.case.records import Case
from safety_case.models.checkpoints.discovery import CheckpointFile
from safety_case.scoring.checkpoint.blocks import Feed
from safety_case.scoring.checkpoint.search import Choice
from safety_case.scoring.records import CheckpointScores


@dataclass(frozen=True)
class Method:
    """What is known of a supervisor before any checkpoint is opened."""

    code: str = ""
    needs_training: bool = False
    rides: bool = False
    error: str | None = None


@dataclass
class Structure:
    """Shared by the jobs of a model, so that a warm run builds its network only once."""

    digest: str | None = None


@dataclass(frozen=True, eq=False)
class Job:
    case: Case
    model: str
    checkpoint: CheckpointFile
    feeds: Mapping[str, Feed]
    methods: Mapping[str, Method]
    unread: Mapping[str, str] = field(default_factory=dict)
    """The sets that have no feed, each with the reason."""
    file_digest: str | None = None
    code: str = ""
    """The digest of the factory's source."""
    structure: Structure = field(default_factory=Structure)
    tf32: bool = False
    batch_size: int | None = None
    logits: Mapping[str, NDArray[np.float64]] | None = None
    """From a table, in place of a network."""
    error: str | None = None
    """Why the checkpoint cannot be scored, where that is known already."""
    settled: Mapping[str, Choice | str] = field(default_factory=dict)
    """What the searches at the release checkpoint chose, or why they failed."""
    candidate: str | None = None
    """The supervisor whose fitted state is wanted."""
    survey: bool = False
    """Only the tuning accuracy is wanted, to find `best`."""
    cost: int = 0
    """About how many network passes it takes when nothing is cached."""


@dataclass(frozen=True, eq=False)
class Outcome:
    scores: CheckpointScores
    choices: Mapping[str, Choice | str] = field(default_factory=dict)
    fitted_state: bytes | None = None
    devices: frozenset[str] = frozenset()
    """Where the logits were computed, whether in this run or in an earlier one."""
    passes: int = 0


Finished = Generator[tuple[Job, Outcome], None, None]
