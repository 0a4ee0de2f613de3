"""Serves the detectors of the pytorch-ood library as supervisors."""
