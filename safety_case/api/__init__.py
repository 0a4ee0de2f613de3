"""Runs the stages, renders the report and seals the bundle. `safety_case` exports its names."""

from safety_case.api.run_case import run

__all__ = ["run"]
