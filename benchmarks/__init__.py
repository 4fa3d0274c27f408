"""Measurements of the product: its speed, its memory and the quality of its text."""
