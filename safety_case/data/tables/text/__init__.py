"""From the bytes of a CSV or TSV file to columns of cells."""
