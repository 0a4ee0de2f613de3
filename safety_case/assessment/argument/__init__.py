"""From verdicts to the safety argument and the traces from hazards to evidence."""
