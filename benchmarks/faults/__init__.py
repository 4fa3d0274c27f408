"""Disturb builds at seeded moments, and check what they leave. See docs/reliability.md."""
