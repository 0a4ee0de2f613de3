"""Findings on segmenters and detectors."""
