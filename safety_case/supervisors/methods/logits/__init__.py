"""Supervisors that read the logits."""
