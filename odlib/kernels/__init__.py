"""Compiled loops over tiles of rows. Each releases the GIL and is cached on disk."""
