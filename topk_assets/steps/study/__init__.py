"""A study: one dataset for each k, made so that they can be compared.

    lexicon ─► k300/lexicon ─► tokenizer ─► draw ─► k300/stories ─► k300/blocks512 ─► study

Each arm is an ordinary build in a folder of its own. What they share is in the folder above.
"""
