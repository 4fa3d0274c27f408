"""The word table: each distinct token is judged once, in Python, and looked up ever after."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np

from topk_assets.text.columns import Array, Texts, buffers
from topk_assets.text.scan import CROWDED, Scan, Scanner
from topk_assets.vocabulary.edits import Change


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


AnyWord = TypeVar("AnyWord", bound=Word)


class WordTable(Generic[AnyWord]):
    """Its arrays (`sizes` in bytes) are indexed by the ids of the latest scan."""

    words: Array
    fates: Array
    landmarks: Array
    sizes: Array

    def __init__(self, classes: Array, judge: Callable[[str], AnyWord]) -> None:
        self._classes, self._judge = classes, judge
        self._forget()

    def scan(self, texts: Texts, max_hidden: Array | None = None) -> Scan:
        """Texts with more than `max_hidden` HIDE words may be abandoned. The rest are judged."""
        if len(self.words) > CROWDED:
            self._forget()
        scan, new = self._scan(texts, max_hidden)
        if max_hidden is not None and len(new) > len(texts):
            # A text full of new words is most likely settled by its first few.
            rows = scan.rows_of(new)
            early = np.arange(len(new)) - np.searchsorted(rows, rows) <= max_hidden[rows]
            self._judge_all(scan.ids[new[early]])
            scan, new = self._scan(texts, max_hidden)
        self._judge_all(scan.ids[new])
        return scan

    def _scan(self, texts: Texts, max_hidden: Array | None) -> tuple[Scan, Array]:
        """Also where the unjudged tokens are."""
        scan = self._scanner.scan(texts, (self.fates == Fate.HIDE).view(np.uint8), max_hidden)
        if more := len(self._scanner) - len(self.words):
            self.words = np.append(self.words, np.empty(more, object))
            self.fates = np.append(self.fates, np.full(more, Fate.UNJUDGED, np.uint8))
            self.landmarks = np.append(self.landmarks, np.zeros(more, np.bool_))
            self.sizes = np.diff(buffers(self._scanner.tokens())[1])
        return scan, np.flatnonzero((self.fates == Fate.UNJUDGED).take(scan.ids))

    def _judge_all(self, ids: Array) -> None:
        ids = np.unique(ids)
        words = [self._judge(token) for token in self._scanner.tokens().take(ids).to_pylist()]
        self.words[ids] = np.fromiter(words, object, len(words))
        self.fates[ids] = [word.fate for word in words]
        self.landmarks[ids] = [word.is_landmark for word in words]

    def _forget(self) -> None:
        self._scanner = Scanner(self._classes)
        self.words = np.array([self._judge("")], object)  # the edge of a text
        self.fates = np.zeros(1, np.uint8)
        self.landmarks = np.zeros(1, np.bool_)
        self.sizes = np.zeros(1, np.int32)
