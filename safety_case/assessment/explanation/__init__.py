"""Why a run is blocked. Unmet checks go in; causes, weak spots and next steps come out."""
