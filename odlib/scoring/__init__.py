"""From a detector's output to the tables of a night."""
