"""From a model to its jobs, a checkpoint each, run here or on a cluster."""
