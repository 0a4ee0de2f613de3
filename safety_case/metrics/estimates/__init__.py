"""From observations to point estimates and curves."""
