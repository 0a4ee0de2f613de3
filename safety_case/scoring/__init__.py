"""From networks and images, or from tables, to per-sample scores."""
