"""Scenes as pictures: stored results go in, and what to draw over each image comes out."""
