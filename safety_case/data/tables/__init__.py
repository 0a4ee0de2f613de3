"""From CSV, TSV and `.npz` tables to columns, scores and training curves."""
