"""Which sources and word list a build is made from, so that it replaces no other dataset.

This is stored with every copy of a build, also published ones, so a place on disk is only a short
digest. A local source is the same while it stays in its place, however it is edited. Elsewhere, as
in a clone, it is known by its file name together with its first texts.
"""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Self

import pydantic

from topk_assets.engine.errors import TopkError

_HUB_ADDRESS = re.compile(r"^(?:hf://datasets/)?([^/@]+/[^/@]+)(?:@(?:refs/\w+/\w+|[^/]+))?")
_CHOOSING_KEYS = ("config", "prefix", "split")  # each chooses another corpus at the same path


class Input(pydantic.BaseModel, frozen=True):
    """A source or a word list. Of those that releases 1 and 2 used, only the names are known."""

    name: str  # as cards show it
    part: dict[str, str] = {}
    column: str | list[str] | None = None
    place: str | None = None  # a digest of where a local one is
    texts: list[str] = []  # digests of how a local one begins
    path: str = pydantic.Field(default="", exclude=True)  # as the recipe gives it

    @classmethod
    def shown_as(cls, settings: Mapping[str, Any], **local: Any) -> Self:
        """From a source's keys as a card gives them. Its revision is of no account."""
        name = _HUB_ADDRESS.sub(r"\1", settings["path"])
        part = {key: settings[key] for key in _CHOOSING_KEYS if key in settings}
        return cls(name=name.rstrip("/"), part=part, column=settings.get("column"), **local)

    def __str__(self) -> str:
        keys = self.part | ({"column": str(self.column)} if self.column else {})
        details = ", ".join(f"{key}: {value}" for key, value in keys.items())
        return f"{self.name} ({details})" if details else self.name

    @property
    def is_relative(self) -> bool:
        """Whether it moves with the project."""
        return not self.path.startswith(("/", "~"))

    def continues(self, earlier: "Input") -> bool:
        has_other_column = self.column and earlier.column and self.column != earlier.column
        if self.part != earlier.part or has_other_column:
            return False
        if not self.place:
            return not earlier.place and self.name == earlier.name
        has_its_name = PurePosixPath(self.name).name == PurePosixPath(earlier.name).name
        if not earlier.place:
            return self._is_shown_as(earlier.name, has_its_name)
        has_its_texts = not set(self.texts).isdisjoint(earlier.texts)
        return self.place == earlier.place or (has_its_name and has_its_texts)

    def _is_shown_as(self, name: str, has_its_name: bool) -> bool:
        """By a card of an earlier release. Release 1 gave whole paths, which may be gone."""
        whole, shown = (os.path.abspath(os.path.expanduser(each)) for each in (self.path, name))
        if name.startswith(("/", "~", "..")):
            is_gone = not (os.path.exists(shown) or glob.glob(shown))
            return os.path.realpath(whole) == os.path.realpath(shown) or (has_its_name and is_gone)
        return self.name == name or whole.endswith(f"/{PurePosixPath(name)}")


class MadeFrom(pydantic.BaseModel, frozen=True):
    sources: list[Input]
    word_list: Input | None = None
    may_replace: bool = pydantic.Field(default=False, exclude=True)  # the recipe's `replace`

    @classmethod
    def shown_in(cls, settings: Any) -> Self:
        """From the recipe in a card. Raises ValueError if that is none."""
        try:
            sources, words = settings["source"], settings.get("vocabulary", {}).get("lexicon")
            listed = sources if isinstance(sources, list) else [sources]
            inputs = [Input.shown_as(source) for source in listed]
            return cls(sources=inputs, word_list=words and Input(name=words))
        except (LookupError, TypeError, AttributeError):
            raise ValueError("its recipe names no source") from None

    def difference(self, earlier: "MadeFrom") -> str | None:
        """What `earlier` was built from, if that makes it another dataset. A mix may grow."""
        for source in earlier.sources:
            if not any(each.continues(source) for each in self.sources):
                now = ", ".join(map(str, self.sources))
                if str(source) in map(str, self.sources):
                    return f"from another source that is also called {source}"
                return f"from {source}, and this build is from {now}"
        old = earlier.word_list
        if self._has_word_list(old):
            return None
        if old and self.word_list and old.name == self.word_list.name:
            return f"with another word list that is also called {old}"
        before = f"the word list {old}" if old else "no word list"
        now = f"the word list {self.word_list}" if self.word_list else "none"
        return f"with {before}, and this build has {now}"

    def refuse_to_replace(self, earlier: "MadeFrom | None", place: object, key: str) -> None:
        """`key` is the recipe's key that chooses `place`."""
        difference = earlier and not self.may_replace and self.difference(earlier)
        if difference:
            raise refusal(f"{place} holds another dataset: it was built {difference}.", key)

    def _has_word_list(self, old: Input | None) -> bool:
        new = self.word_list
        if not (old and new):
            return old is new
        is_edited_in_a_clone = new.is_relative and new.name == old.name
        return new.continues(old) or new.texts == old.texts or is_edited_in_a_clone


def refusal(problem: str, key: str) -> TopkError:
    return TopkError(
        f"{problem}\nTo keep it, set another `{key}` (--{key}). To replace it, run once with "
        "--replace, or with `replace: true` in the recipe."
    )
