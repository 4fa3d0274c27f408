"""Training data in a tiny, controlled vocabulary, as Dagster assets."""

import importlib

TYPE_CHECKING = False  # not from `typing`: a checkout imports this module in every Python process
if TYPE_CHECKING:
    from topk_assets.engine.errors import TopkError
    from topk_assets.stories.api import Edit, Rewrite, check, restore, rewrite
    from topk_assets.tokens.tokenizer import Tokenizer
    from topk_assets.vocabulary.check import Stray
    from topk_assets.vocabulary.lexicon import Lexicon

__all__ = [
    "Edit",
    "Lexicon",
    "Rewrite",
    "Stray",
    "Tokenizer",
    "TopkError",
    "check",
    "restore",
    "rewrite",
]


def __getattr__(name: str) -> object:
    # Lazy, so that `dagster -m topk_assets` works and other imports pay for neither it nor Numba.
    if name == "defs" or name in __all__:
        module = {"defs": "definitions", "Tokenizer": "tokens.tokenizer"}.get(name, "stories.api")
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), "defs"]
