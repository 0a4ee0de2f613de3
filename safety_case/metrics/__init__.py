"""Metrics and their confidence bounds, as plain functions on arrays."""

from safety_case.metrics.catalogue import METRIC_NAMES, PAPER_METRICS, Metric, find_metric

__all__ = ["METRIC_NAMES", "PAPER_METRICS", "Metric", "find_metric"]
