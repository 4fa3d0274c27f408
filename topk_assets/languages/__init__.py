"""The impossible languages of Kallini and others (2024): tokens shuffled, reversed or moved.

`languages.prepare` does the costly work once for a family and a shard, and `languages.perturb`
makes one language from that. `ids` is the other way to sentences: ids perturbed elsewhere.
"""
