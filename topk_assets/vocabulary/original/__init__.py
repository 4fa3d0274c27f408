"""`rules: original`: exactly the data of the research script, its faults included."""

from topk_assets.vocabulary.original.rewrite import OriginalRules

__all__ = ["OriginalRules"]
