"""From requirements and scores to planned checks, each with its bounds and verdict."""
