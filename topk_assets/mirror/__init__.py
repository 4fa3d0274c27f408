"""A copy of a build in another place, and reading it back. docs/mirror.md has the protocol."""
