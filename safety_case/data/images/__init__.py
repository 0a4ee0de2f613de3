"""From stored images to the pixels that a network takes, decoded once into the cache."""
