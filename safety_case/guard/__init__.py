"""From pixels to a decision: the one scorer, the deployed module and its identity."""
