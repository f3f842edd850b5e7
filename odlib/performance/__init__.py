"""How published nights did against the labels that came later."""
