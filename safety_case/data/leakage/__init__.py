"""Finds samples that stand in two roles, or that repeat others of their set."""
