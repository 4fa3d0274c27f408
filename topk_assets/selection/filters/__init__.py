"""Filters: each takes a batch of texts, and names the reasons for which some are dropped."""

from collections.abc import Callable, Mapping
from typing import Protocol

from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.selection.filters import language, length
from topk_assets.text.columns import Array, Texts


class Filter(Protocol):
    """A frozen dataclass. Its fields are in the fingerprint of whatever it filters."""

    @property
    def reasons(self) -> Mapping[str, str]:
        """Each reason that it may give, and a sentence that says what it means."""

    def __call__(self, texts: Texts) -> Mapping[str, Array]:
        """For each reason, which of the texts it drops."""


# They see cleaned texts, before the rewrite, in this order. None is a filter that is not asked for.
FILTERS: list[Callable[[Recipe, SourceSpec], Filter | None]] = [
    length.for_source,
    language.for_source,
]
