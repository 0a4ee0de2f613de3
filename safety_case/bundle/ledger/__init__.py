"""The ledger of looks. Earlier lines and bundles go in; what shares a run's samples comes out."""
