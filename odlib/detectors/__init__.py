"""Detectors: from features to a score and a class."""
