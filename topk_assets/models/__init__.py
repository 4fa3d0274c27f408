"""Train, score and sample small models. Importing this loads neither torch nor transformers."""

import importlib
import importlib.util
from typing import TYPE_CHECKING

from topk_assets.engine.errors import missing_extra

if TYPE_CHECKING:
    from topk_assets.models.generate import VocabularyProcessor

__all__ = ["VocabularyProcessor"]


def has_extra() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "llguidance", "scipy")))


def require_extra(what: str) -> None:
    if not has_extra():
        raise missing_extra(what, "models")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra(name)
    return getattr(importlib.import_module(f"{__name__}.generate"), name)
