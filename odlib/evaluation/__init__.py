"""Measures of quality, and comparisons of methods."""
