"""Disturb builds at seeded moments, and check what is left. See docs/reference/reliability.md."""
