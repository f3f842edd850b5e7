"""From files and frames to typed rows."""
