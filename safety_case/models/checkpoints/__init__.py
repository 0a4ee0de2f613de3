"""From checkpoint files to weights and their digests, running none of their code."""
