"""From scores to verdicts, the decision, findings and the argument."""
