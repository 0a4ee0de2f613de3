"""What is claimed: the first page, scope, traceability and the argument."""
