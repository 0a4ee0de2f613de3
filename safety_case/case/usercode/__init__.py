"""Loads the code that a case names, and tells when its source has changed."""
