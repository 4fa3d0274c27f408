"""Train, score and sample small models. Importing this loads neither torch nor transformers."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from topk_assets.engine.errors import missing_extra

if TYPE_CHECKING:
    from topk_assets.models.generate import VocabularyProcessor

__all__ = ["VocabularyProcessor"]


def has_extra() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "llguidance", "scipy")))


def prepare_for(what: str) -> None:
    """Before torch is imported, since it reads the environment only then."""
    if not has_extra():
        raise missing_extra(what, "models")
    # Or its threads spin while they wait for each other, which on busy cores is most of the time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not has_extra():
        raise missing_extra(name, "models")
    return getattr(importlib.import_module(f"{__name__}.generate"), name)
