"""Dagster declares, launches and records. The graph and its work are in `steps`."""
