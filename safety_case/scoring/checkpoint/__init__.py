"""From one job to its predictions and scores, with one shared pass over each block."""
