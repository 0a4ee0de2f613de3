"""Keys, and the signed statement about a bundle."""
