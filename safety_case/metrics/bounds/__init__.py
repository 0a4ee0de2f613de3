"""From observations and a confidence to one-sided bounds, by a numbered method."""
