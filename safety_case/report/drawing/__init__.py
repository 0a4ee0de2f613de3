"""Plots and diagrams, as SVG. Names and other text of the case stay out of them, in HTML."""
