"""One module for each asset: read upstream, compute, commit to the store."""
