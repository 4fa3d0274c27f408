"""Which documents stay: filters judge each alone, and one driver chooses in reading order."""
