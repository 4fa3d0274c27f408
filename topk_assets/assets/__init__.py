"""Dagster declares, launches and records. The work itself is in `stages`."""
