"""Tokenizers, and documents as token ids: encoded once, then shuffled, packed or exported."""
