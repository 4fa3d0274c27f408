"""The report's page and plots, from plain data."""
