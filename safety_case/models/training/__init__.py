"""Trains a network by a recipe, repeatably, and carries on after a kill."""
