"""From a network's outputs to one outlier score for each sample.

Subclass `Supervisor` to write one, and test it with `check_supervisor`. A built-in one is a file
under `methods`, and a preset of its name in the project's `supervisors/`.
"""

from safety_case.supervisors.protocol import Batch, FitData, Head, Supervisor
from safety_case.supervisors.testing import check_supervisor

__all__ = ["Batch", "FitData", "Head", "Supervisor", "check_supervisor"]
