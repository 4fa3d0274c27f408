"""The impossible languages of Kallini and others (2024), from documents to one token stream.

`prepare` does the costly work once for a family and a shard. `languages.perturb` makes one
language from that, `pieces.write_piece` puts it on disk, and `pieces.pack` shuffles a split's
pieces into a stream. `id_files` is the other way to sentences: ids that were perturbed elsewhere.
"""
