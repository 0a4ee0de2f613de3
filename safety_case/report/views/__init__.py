"""From a bundle to the text and numbers that the templates lay out, a module for each part."""
