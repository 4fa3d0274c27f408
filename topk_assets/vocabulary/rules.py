"""What a rule set is: how it cuts text, chooses a lexicon, judges words and edits a story."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts
from topk_assets.vocabulary.census import Census, Contexts
from topk_assets.vocabulary.edits import SpanEdit
from topk_assets.vocabulary.lexicon import Lexicon, with_symbols
from topk_assets.vocabulary.table import AnyWord


@dataclass(slots=True)
class Story(Generic[AnyWord]):
    """One story's tokens. The first and the last are empty words, which stand for its edges."""

    raw: memoryview
    words: Sequence[AnyWord]
    starts: Sequence[int]  # of each word in `raw`
    landmarks: Sequence[int]


class Stray(NamedTuple):
    """Something outside the vocabulary."""

    kind: str  # word, name, number, case or symbol
    text: str


class Rules(Generic[AnyWord]):
    contexts: ClassVar[Contexts]

    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        self.lexicon, self.spec = with_symbols(lexicon, spec.symbols), spec

    @staticmethod
    def character_classes() -> Array:
        raise NotImplementedError

    @staticmethod
    def choose_lexicon(census: Census, spec: VocabularySpec, name: str) -> Lexicon:
        raise NotImplementedError

    def find_strays(self, chunk: str) -> list[Stray]:
        """What is outside the vocabulary in a run of text without whitespace."""
        raise NotImplementedError

    def judge(self, token: str) -> AnyWord:
        raise NotImplementedError

    def find_unheard(self, tokens: Texts) -> Array:
        """Some of those that `judge` would make an <UNK> of, with the token itself as its key."""
        return np.zeros(len(tokens), np.bool_)

    def decide(self, story: Story[AnyWord], asked: Sequence[int], /) -> list[SpanEdit]:
        """The edits for the words at these positions, whose fate is ASK."""
        raise NotImplementedError

    def screen(self, texts: Texts) -> dict[int, str]:
        """The texts to drop whatever their words are, by row, with the reason."""
        return {}

    def stray_symbols(self, text: str) -> str:
        """Those for which `screen` drops a text as `symbol`, each once."""
        return ""

    def prepare(self, texts: Texts) -> Texts:
        """A pass over whole texts before their words are edited."""
        return texts

    def polish(self, stories: pa.RecordBatch) -> pa.RecordBatch:
        """A pass over whole stories after their words are edited."""
        return stories
