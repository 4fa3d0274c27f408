"""Cut a stream of token ids into blocks, shuffle them, and write them as equal shards."""
