"""Segmentation: the units are ordinary images, and the unknown objects in the others."""
