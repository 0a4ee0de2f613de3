"""Typed records that the templates lay out, one module for each part of the report."""
