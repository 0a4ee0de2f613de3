"""Checks across the sections of a case, and the wording of validation errors."""
