"""Holds cached results to new ones, on a sample that no run has drawn before."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from safety_case.guard.rounding import SAME_DEVICE, TF32, outputs_differ, scores_differ
from safety_case.scoring.checkpoint.requests import Request, Result
from safety_case.scoring.faults import Halt
from safety_case.scoring.schedule.jobs import Job

# Images of each block. Every checkpoint draws its own, and a change of code shows at any of them.
_AT_THE_LEAD, _ELSEWHERE, _OF_A_SEARCH = 48, 4, 3
_BY_GRADIENT, _JUMPS = 10, 2


class StaleCache(Halt):
    """Something that no key covers has changed. The message says what showed it."""


def sample_size(job: Job, request: Request | None) -> int:
    if request is not None and request.is_search:
        # Ours rest on the network alone, whose other results are checked at every checkpoint.
        return _OF_A_SEARCH if job.lead or not request.fitted.is_ours else 0
    return _AT_THE_LEAD if job.lead else _ELSEWHERE


def require_same(
    job: Job,
    what: str,
    request: Request | None,
    found: Result,
    cached: Tensor,
    picked: NDArray[np.intp],
) -> None:
    """`request` is None for the network's own outputs."""
    if isinstance(found, str):
        raise StaleCache(f"{what} can no longer be computed: {found}")
    new, old, share = found.numpy(), cached.numpy(), TF32 if job.tf32 else SAME_DEVICE
    if request is None:
        stale = outputs_differ(new, old[picked], share).any()
    elif request.fitted.is_ours:
        # Rounding can move a few of ODIN's scores visibly, through the sign of a gradient.
        differ = scores_differ(new, old[picked], old, _BY_GRADIENT * share)
        stale = differ.mean() > min(0.5, _JUMPS / len(picked))
    else:
        stale = scores_differ(new, old[picked], old, share).any()
    if stale:
        raise StaleCache(f"{what} are no longer those in the cache")
