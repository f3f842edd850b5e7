"""What an entity did before, and how a row compares with its peers."""
