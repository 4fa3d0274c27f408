"""Models that write inside the vocabulary. Importing this loads neither torch nor transformers."""

import importlib
import importlib.util
from typing import TYPE_CHECKING

from topk_assets.errors import missing_extra

if TYPE_CHECKING:
    from topk_assets.models.processor import VocabularyProcessor

__all__ = ["VocabularyProcessor"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not all(map(importlib.util.find_spec, ("torch", "llguidance"))):
        raise missing_extra(name, "models")
    return getattr(importlib.import_module(f"{__name__}.processor"), name)
