"""From two bundles to their differences, with a warning on each that eases a pass."""
