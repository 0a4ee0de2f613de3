"""Supervisors: subclass `Supervisor` to write one, and test it with `check_supervisor`."""

from safety_case.supervisors.protocol import Batch, FitData, Head, Supervisor
from safety_case.supervisors.testing.checking import check_supervisor

__all__ = ["Batch", "FitData", "Head", "Supervisor", "check_supervisor"]
