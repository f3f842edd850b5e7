"""Whether a night is like the training table, and like the nights before it."""
