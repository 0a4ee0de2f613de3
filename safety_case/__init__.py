"""A release gate for image classifiers with out-of-distribution supervisors."""
