"""Backends for segmenters and detectors. They take one image at a time."""
