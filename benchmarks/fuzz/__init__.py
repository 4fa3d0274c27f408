"""Feed damaged and odd input to every parser of the package. See docs/reference/reliability.md."""
