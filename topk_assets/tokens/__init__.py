"""Tokenizers, and the token ids of stories, packed into blocks."""
