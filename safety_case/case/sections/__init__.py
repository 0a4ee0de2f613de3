"""The typed sections of a case file, each with the rules that it can check alone."""
