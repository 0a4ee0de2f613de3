"""Finds the presets, templates, schemas and examples that ship with the tool."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def shipped(folder: str) -> Path:
    """One of our top-level folders: inside the package in a wheel, beside it in a checkout."""
    in_wheel = _PACKAGE / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / folder
