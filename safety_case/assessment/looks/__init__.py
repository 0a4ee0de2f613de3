"""Looks at verification data. A run and the ledger's lines go in; a count and findings come out."""
