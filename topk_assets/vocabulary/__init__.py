"""Choose a lexicon, and rewrite stories into it."""
