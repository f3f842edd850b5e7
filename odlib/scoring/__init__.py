"""Scoring a frame or a night, and the tables that a night gives."""
