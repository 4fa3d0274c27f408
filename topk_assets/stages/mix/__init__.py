"""A mix: its weighted sample, and each source's share."""
