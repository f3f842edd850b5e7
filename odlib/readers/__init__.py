"""From files, databases and frames to partitions of rows."""
