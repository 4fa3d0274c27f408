"""Blocks of sentences: impossible languages, and files of ids."""
