"""Impossible languages: English sentences whose tokens are shuffled, reversed or moved."""
