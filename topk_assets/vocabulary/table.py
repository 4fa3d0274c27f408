"""The word table: each distinct token is judged once, in Python, and looked up ever after."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np

from topk_assets.text.columns import Array, Texts
from topk_assets.text.scan import CROWDED, Scan, Scanner
from topk_assets.vocabulary.edits import Change


class Fate(IntEnum):
    KEEP = 0
    HIDE = 1  # an <UNK> wherever it stands, which is what lets the scan give up on a story
    REPLACE = 2  # some other change, wherever it stands
    ASK = 3  # the rules must see it in its sentence
    REJECT = 4  # outside the vocabulary, in the check of a result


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
        """Texts with more than `max_hidden` HIDE words that were met before are abandoned."""
        if len(self.words) > CROWDED:
            self._forget()
        costs = (self.fates == Fate.HIDE).view(np.uint8)
        scan = self._scanner.scan(texts, costs, max_hidden)
        if new := [self._judge(token) for token in self._scanner.tokens[len(self.words) :]]:
            self.words = np.append(self.words, np.fromiter(new, object, len(new)))
            self.fates = np.append(self.fates, np.array([word.fate for word in new], np.uint8))
            self.landmarks = np.append(self.landmarks, [word.is_landmark for word in new])
            self.sizes = np.append(self.sizes, [len(word.text.encode()) for word in new])
        return scan

    def _forget(self) -> None:
        self._scanner = Scanner(self._classes)
        self.words = np.empty(0, object)
        self.fates = np.empty(0, np.uint8)
        self.landmarks = np.empty(0, np.bool_)
        self.sizes = np.empty(0, np.int64)
