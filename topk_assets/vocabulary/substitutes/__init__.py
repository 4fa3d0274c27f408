"""Replacing a word that the lexicon lacks with one that it has."""
