"""Which rows may be scored, and which nights may be published."""
