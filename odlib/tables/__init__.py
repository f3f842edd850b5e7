"""Typed rows: cells, column roles, the schema and the classes."""
