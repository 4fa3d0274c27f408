"""`rules: careful`: a rewrite that does not break sentences. docs/rules.md has each rule."""

from topk_assets.vocabulary.careful.rewrite import CarefulRules

__all__ = ["CarefulRules"]
