"""From a stored bundle to what can be confirmed of it without trusting its run."""
