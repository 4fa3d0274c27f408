"""From a path, URL or Hub id to ranges of rows that each have a digest."""
