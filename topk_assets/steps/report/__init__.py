"""`report`: gather the figures, and have the page drawn."""
