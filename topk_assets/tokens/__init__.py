"""Tokenized documents: encoded once, then shuffled, packed into blocks, or exported."""
