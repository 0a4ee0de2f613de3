"""Supervisors that measure distances between feature vectors."""
