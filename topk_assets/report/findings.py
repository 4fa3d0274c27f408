"""All that a report says, as plain data."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from topk_assets.engine.texts import Array

PAGE = "report.html"

_LEAST_EXPECTED = 5  # uses in the kept stories; rarer words would top the lists by chance
_WORDS_SHOWN = 15
_BAND_ENDS = (0.2, 0.4, 0.6, 0.8, 0.9)  # the last fifth is halved, as it holds the long tail
_BINS = 40


class Drop(NamedTuple):
    reason: str
    stories: int
    meaning: str


class Shortfall(NamedTuple):
    """A source of a mix that ended before its quota."""

    tokens: int
    quota: int

    @property
    def tokens_lacking(self) -> int:
        return self.quota - self.tokens

    @property
    def sentence(self) -> str:
        return (
            f"It gave {self.tokens:,} of {self.quota:,} tokens, and no other source makes up for "
            f"the {self.tokens_lacking:,} that are missing."
        )


@dataclass(frozen=True)
class SourceFindings:
    label: str
    path: str
    revision: str
    license: str | None
    read: int
    kept: int
    drops: list[Drop]  # the largest first
    bounds: list[str]  # a sentence on each thing that left part of it unread
    share_of_mix: float | None
    wanted_share: float | None
    shortfall: Shortfall | None
    sampled: int  # rows behind `skew`
    skew: "Skew"


@dataclass(frozen=True)
class Coverage:
    curve: dict[int, float]  # k, and the share of words that its lexicon covers
    lemmas: int  # in this build's lexicon
    covered: float
    is_given: bool
    counted: int  # stories


@dataclass(frozen=True)
class Hidden:
    """The lemmas that became <UNK>, each with the number of stories in which it did."""

    lemmas: list[tuple[str, int]]
    counted: int  # stories


class Edited(NamedTuple):
    """The commonest edits, each with the number of times that it was made."""

    deletions: list[tuple[str, int]]
    substitutions: list[tuple[str, int]]  # such as "puppy → dog"
    counted: int  # stories


class WordTotals(NamedTuple):
    """Over all the kept stories."""

    kept: int  # before the rewrite
    hidden: int
    deleted: int
    substituted: int


class RetellingTotals(NamedTuple):
    facts: Mapping[str, Any]  # of the asset
    kept: int  # of those accepted, the ones that no later step dropped
    failures: list[Drop]
    examples: list[dict[str, str]]


class PassageTotals(NamedTuple):
    rows: int
    train: int
    shares: str

    @property
    def sentence(self) -> str:
        return (
            f"Only passages of the kept stories are stored, {self.rows:,} in all. "
            f"Of them, {self.shares}."
        )


class Stretch(NamedTuple):
    """Of a story. It has a rule if it was edited."""

    before: str
    after: str
    rule: str | None = None


@dataclass(frozen=True)
class Example:
    place: str
    stretches: list[Stretch]
    note: str | None = None


@dataclass(frozen=True)
class TokenizerFit:
    kind: str
    facts: dict[str, Any]  # as in tokenizer_stats.json
    measured_on: str
    tokens: list[str]  # the opening of one story


@dataclass(frozen=True)
class Findings:
    name: str
    sources: list[SourceFindings]
    is_mix: bool
    arm: str  # of a study, or empty
    kept_train: int
    passages: PassageTotals | None
    deduplicated: bool
    coverage: Coverage | None  # these five need a vocabulary
    words: WordTotals | None
    hidden: Hidden | None
    edited: Edited | None
    examples: list[Example]
    tokenizer: TokenizerFit
    recipe: str  # as YAML
    versions: dict[str, str]
    retellings: RetellingTotals | None = None

    @property
    def read(self) -> int:
        return sum(source.read for source in self.sources)

    @property
    def kept(self) -> int:
        return sum(source.kept for source in self.sources)

    @property
    def is_partial(self) -> bool:
        return any(source.bounds for source in self.sources)

    @property
    def dropped(self) -> Counter[str]:
        counts = (Counter({d.reason: d.stories for d in source.drops}) for source in self.sources)
        return sum(counts, Counter())


class Band(NamedTuple):
    """The stories whose length in words is from `shortest` to `longest`."""

    shortest: int
    longest: int
    stories: int
    kept: int

    @property
    def rate(self) -> float:
        return self.kept / self.stories


class WordRate(NamedTuple):
    """A word's uses in every 10,000 words."""

    word: str
    in_source: float
    in_kept: float

    @property
    def ratio(self) -> float:
        return self.in_kept / self.in_source

    @property
    def residual(self) -> float:
        """Pearson's, up to a factor. By ratio alone, rare words at 0 would fill the list."""
        return (self.in_kept - self.in_source) / math.sqrt(self.in_source)


@dataclass(frozen=True)
class Skew:
    """How the kept stories differ from the source, in length and in words."""

    lengths: Array  # of each story, in words
    is_kept: Array
    over: list[WordRate]
    under: list[WordRate]

    @classmethod
    def of(cls, lengths: Array, is_kept: Array, uses: Counter[str], kept: Counter[str]) -> "Skew":
        return cls(lengths, is_kept, *over_and_under(uses, kept))

    @property
    def bands(self) -> list[Band]:
        """From short to long. Stories of one length stay in one band."""
        if not len(self.lengths):
            return []
        tops = np.quantile(self.lengths, _BAND_ENDS, method="lower")
        numbers = np.searchsorted(tops, self.lengths)
        members = (numbers == number for number in np.unique(numbers))
        return [
            Band(
                int(self.lengths[mine].min()),
                int(self.lengths[mine].max()),
                int(mine.sum()),
                int(self.is_kept[mine].sum()),
            )
            for mine in members
        ]

    @property
    def histogram(self) -> tuple[Array, Array, Array]:
        """Edges, and the shares of the source and of the kept in each bin, up to the longest 1%."""
        top = int(np.quantile(self.lengths, 0.99, method="higher")) + 1
        width = -(-top // _BINS)  # whole words, or the bins would differ in what they can hold
        edges = np.arange(0, top + width, width)
        source, kept = (
            np.histogram(each, edges)[0] / max(len(each), 1)
            for each in (self.lengths, self.lengths[self.is_kept])
        )
        return edges, source, kept


def over_and_under(uses: Counter[str], kept: Counter[str]) -> tuple[list[WordRate], list[WordRate]]:
    """`uses` counts the words of all the stories, and `kept` those of the kept ones."""
    total, kept_total = uses.total(), kept.total()
    rates = [
        WordRate(word, 10_000 * count / total, 10_000 * kept[word] / kept_total)
        for word, count in uses.items()
        if count * kept_total >= _LEAST_EXPECTED * total
    ]
    rates.sort(key=lambda rate: (-abs(rate.residual), rate.word))
    over = [rate for rate in rates if rate.ratio > 1]
    under = [rate for rate in rates if rate.ratio < 1]
    return over[:_WORDS_SHOWN], under[:_WORDS_SHOWN]


def word_distance(uses: Counter[str], kept: Counter[str]) -> float:
    """The share of the kept words that would have to change to give the source's frequencies.

    >>> word_distance(Counter(a=2, b=2), Counter(a=3, b=1))
    0.25
    """
    total, kept_total = uses.total(), kept.total()
    return sum(abs(uses[w] / total - kept[w] / kept_total) for w in sorted({*uses, *kept})) / 2
