"""Choosing a lexicon, and rewriting text into it."""
