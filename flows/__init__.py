"""Prefect flows: wiring only."""

import odlib.tasks  # noqa: F401  (switches telemetry off before anything here imports Prefect)
