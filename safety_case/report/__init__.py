"""From a bundle to its report, in HTML and as a PDF."""
