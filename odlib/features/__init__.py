"""From typed rows to numbers, and the extractors that reduce them."""
