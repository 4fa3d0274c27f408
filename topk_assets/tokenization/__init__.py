"""Train tokenizers, save them so that they load everywhere, and encode with them."""
