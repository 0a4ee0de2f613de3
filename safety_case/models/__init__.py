"""From a factory and its checkpoints to a backend that runs them, and training."""
