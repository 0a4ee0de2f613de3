"""From a run to a sealed folder of evidence, and back."""
