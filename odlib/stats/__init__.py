"""Statistics on plain arrays: metrics, splitters, sampling, calibration and thresholds."""
