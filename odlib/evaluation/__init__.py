"""Comparisons of methods on labelled tables."""
