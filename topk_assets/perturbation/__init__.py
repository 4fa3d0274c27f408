"""The impossible languages of Kallini and others (2024), from documents to one token stream.

`prepare` does the costly work once for a family and a shard. `languages.perturb` makes one
language from that, and `tokens.shuffle.as_a_list` shuffles a split's sentences into one
stream. `id_files` is the other way to sentences: ids that were perturbed elsewhere.
"""
