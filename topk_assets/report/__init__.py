"""A build as a person reads it: a page, plots, tables and examples."""
