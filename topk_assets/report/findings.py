"""All that a report says, as plain data."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from topk_assets.report.skew import Skew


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
    skew: Skew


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


class WordTotals(NamedTuple):
    """Over all the kept stories."""

    kept: int  # before the rewrite
    hidden: int
    deleted: int
    substituted: int


class PassageTotals(NamedTuple):
    rows: int
    train: int
    leaning: int  # those that open on a pronoun or a conjunction

    @property
    def sentence(self) -> str:
        return (
            f"Only passages of the kept stories are stored, {self.rows:,} in all. "
            f"{self.leaning / self.rows:.0%} of them open on a pronoun or a conjunction."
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
    kept_train: int
    passages: PassageTotals | None
    deduplicated: bool
    coverage: Coverage | None  # these four need a vocabulary
    words: WordTotals | None
    hidden: Hidden | None
    examples: list[Example]
    tokenizer: TokenizerFit
    recipe: str  # as YAML
    versions: dict[str, str]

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
