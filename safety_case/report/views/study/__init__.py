"""All pairs and checkpoints compared, in tables and plots."""
