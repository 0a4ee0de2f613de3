"""The one route from a scene to the scores of its pixels or boxes, and the guards on it."""
