"""Scores segmenters and detectors. Images are streamed, and nothing of them is cached."""
