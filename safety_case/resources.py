"""Finds the presets, templates, schemas and examples that ship with the tool."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def shipped(name: str) -> Path:
    """One of our top-level entries: inside the package in a wheel, beside it in a checkout."""
    in_wheel = _PACKAGE / "shipped" / name
    return in_wheel if in_wheel.exists() else _PACKAGE.parent / name
