"""From what a trainer logged to curves that line up with its checkpoints."""
