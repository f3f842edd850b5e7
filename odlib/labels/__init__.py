"""Labels that arrive after scoring: reading them, tying them to published rows, and looking them up."""
