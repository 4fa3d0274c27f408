"""Ways out for a finished build: Hub repos, a mirror, and other trainers' files."""
