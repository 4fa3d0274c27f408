"""What a rule set is: how it cuts text, chooses a lexicon, judges words and edits a story.

It judges each distinct token once, in Python. The `WordTable` looks the judgement up ever after.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from topk_assets.engine.scan import CROWDED, EDGE, Scan, Scanner
from topk_assets.engine.texts import Array, Texts, buffers
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.check import Stray
from topk_assets.vocabulary.edits import Change, Outcome, SpanEdit
from topk_assets.vocabulary.lexicon import Census, Contexts, Lexicon, with_symbols

NO_TOKEN, ANY_TOKEN = 0, 1  # the traits that no token has, and that every one has


class Fate(IntEnum):
    KEEP = 0
    HIDE = 1  # an <UNK> wherever it stands, which is what lets the scan give up on a story
    REPLACE = 2  # some other change, wherever it stands
    ASK = 3  # the rules must see it in its sentence
    REJECT = 4  # outside the vocabulary, in the check of a result
    UNJUDGED = 5  # met only in stories that were abandoned


@dataclass(slots=True, eq=False)
class Word:
    """A token and its judgement. Rule sets add the facts that their rules ask about."""

    text: str
    fate: Fate = Fate.KEEP
    change: Change | None = None  # given for HIDE and REPLACE
    is_landmark: bool = False  # the rules get a list of where these stand in a story
    # A word to ASK about is left to its `change` unless its two neighbours each have one of these
    # traits. With NO_TOKEN, the rules see it only where `Rules.look_closer` asks for that.
    asks_before: int = ANY_TOKEN
    asks_after: int = ANY_TOKEN
    traits: int = ANY_TOKEN  # bits, which mean what the rule set says

    @property
    def fate_unasked(self) -> Fate:
        if self.fate is not Fate.ASK:
            return self.fate
        if self.change is None:
            return Fate.KEEP
        return Fate.HIDE if self.change.outcome is Outcome.UNK else Fate.REPLACE


AnyWord = TypeVar("AnyWord", bound=Word)


@dataclass(slots=True)
class Story(Generic[AnyWord]):
    """One story's tokens. The first and the last are empty words, which stand for its edges."""

    raw: memoryview
    words: Sequence[AnyWord]
    starts: Sequence[int]  # of each word in `raw`
    landmarks: Sequence[int]
    notes: Sequence[Any]  # from `Rules.look_closer`, for each word that is asked about
    spare: int  # the <UNK>s that it may have, besides those that are certain


class Candidates(NamedTuple):
    """The tokens of a scan whose fate in the table is not KEEP."""

    scan: Scan
    positions: Array
    rows: Array
    fates: Array  # given the tokens around each
    notes: Array

    def of_rows(self, chosen: Array) -> "Candidates":
        return self.only(chosen[self.rows])

    def only(self, chosen: Array) -> "Candidates":
        mine = np.flatnonzero(chosen)
        return Candidates(self.scan, *(column[mine] for column in self[1:]))


class Rules(Generic[AnyWord]):
    contexts: ClassVar[Contexts]

    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        self.lexicon, self.spec = with_symbols(lexicon, spec.symbols), spec
        self.columns: dict[str, Any] = {}  # what the table keeps of a word, besides its own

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

    def look_closer(
        self, found: Candidates, table: "WordTable[AnyWord]", limits: Array
    ) -> Candidates:
        """A pass over the whole batch, which may have more words asked about, and note why."""
        return found

    def decide(self, story: Story[AnyWord], asked: Sequence[int], /) -> Collection[SpanEdit] | None:
        """The edits for the words at these positions, or None on finding too many <UNK>s."""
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


_UNHEARD = 0xFF  # as the traits of a token with no `Word`: any might be true of it

# The table's columns, each with what it holds for a token that is not judged yet.
_COLUMNS: dict[str, Any] = {
    "fate": np.uint8(Fate.UNJUDGED),
    "fate_unasked": np.uint8(Fate.HIDE),
    "is_landmark": np.False_,
    "asks_before": np.uint8(0),
    "asks_after": np.uint8(0),
    "traits": np.uint8(0),
}


class WordTable(Generic[AnyWord]):
    """Its ids are those of the latest scan.

    Most of a web corpus's distinct tokens are unheard of: each is an <UNK> under its own spelling.
    `find_unheard` tells them apart in bulk, and they get a `Word` only if `words` asks for it.
    """

    sizes: Array  # in bytes
    _words: Array
    _columns: dict[str, Array]

    def __init__(
        self,
        classes: Array,
        judge: Callable[[str], AnyWord],
        find_unheard: Callable[[Texts], Array] | None = None,
        columns: dict[str, Any] | None = None,
    ) -> None:
        self._classes, self._judge, self._find_unheard = classes, judge, find_unheard
        self._unjudged = _COLUMNS | (columns or {})
        self._forget()

    def __getitem__(self, column: str) -> Array:
        """An attribute of `Word`, for every id."""
        return self._columns[column]

    def scan(self, texts: Texts, max_hidden: Array | None = None) -> tuple[Scan, Array]:
        """Texts with more than `max_hidden` HIDE words may be abandoned. The rest are judged.

        Also returns where the tokens are whose fate is not KEEP.
        """
        if len(self._words) > CROWDED:
            self._forget()
        scan, changed, new = self._scan(texts, max_hidden)
        if max_hidden is not None and len(new) > len(texts):
            # A text full of new words is most likely settled by its first few.
            rows = scan.rows_of(new)
            early = np.arange(len(new)) - np.searchsorted(rows, rows) <= max_hidden[rows]
            if not early.all():
                self._judge_new(scan.ids[new[early]])
                scan, changed, new = self._scan(texts, max_hidden)
        self._judge_new(scan.ids[new])
        return scan, changed[self["fate"][scan.ids[changed]] != Fate.KEEP]

    def spellings(self, ids: Array) -> Texts:
        return self._scanner.tokens().take(ids)

    def are_unheard(self, ids: Array) -> Array:
        return np.asarray(self["traits"][ids] == _UNHEARD)

    def words(self, ids: Array) -> Array:
        """The `Word` of every id. Of the unheard ones, only these are sure to have one."""
        self._judge_each(distinct(ids[self.are_unheard(ids)]))
        return self._words

    def _scan(self, texts: Texts, max_hidden: Array | None) -> tuple[Scan, Array, Array]:
        """Also where the tokens other than KEEP are, and where the unjudged ones are."""
        scan = self._scanner.scan(texts, (self["fate"] == Fate.HIDE).view(np.uint8), max_hidden)
        self._make_room()
        changed = scan.where(self["fate"])
        return scan, changed, changed[self["fate"][scan.ids[changed]] == Fate.UNJUDGED]

    def _make_room(self) -> None:
        more = len(self._scanner) - len(self._words)
        if more:
            self._words = np.append(self._words, np.empty(more, object))
            for name, unjudged in self._unjudged.items():
                self._columns[name] = np.append(self[name], np.full(more, unjudged))
            self.sizes = np.diff(buffers(self._scanner.tokens())[1])

    def _judge_new(self, ids: Array) -> None:
        ids = distinct(ids)
        if self._find_unheard and len(ids):
            is_unheard = self._find_unheard(self.spellings(ids))
            self["fate"][ids[is_unheard]], self["traits"][ids[is_unheard]] = Fate.HIDE, _UNHEARD
            ids = ids[~is_unheard]
        self._judge_each(ids)

    def _judge_each(self, ids: Array) -> None:
        if not len(ids):
            return
        words = [self._judge(token) for token in self.spellings(ids).to_pylist()]
        self._words[ids] = np.fromiter(words, object, len(words))
        for name, column in self._columns.items():
            column[ids] = list(map(attrgetter(name), words))

    def _forget(self) -> None:
        self._scanner, self._words = Scanner(self._classes), np.empty(0, object)
        self._columns = {name: np.full(0, unjudged) for name, unjudged in self._unjudged.items()}
        self._make_room()
        self._judge_each(np.array([EDGE]))


def distinct(ids: Array) -> Array:
    """`np.unique`, without its sort."""
    return np.flatnonzero(np.bincount(ids))
