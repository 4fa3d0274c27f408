"""A story being edited: the decisions so far, and questions about a word's surroundings."""

from collections.abc import Sequence

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.word import CarefulWord
from topk_assets.vocabulary.edits import PLACEHOLDERS, Change, Outcome, SpanEdit
from topk_assets.vocabulary.rules import Story

# How far a rule looks along a sentence, in tokens. It keeps time linear in a document's length.
REACH = 60
_CLAUSE_STARTS = grammar.SENTENCE_ENDS | {"but"}
_UNCHANGED = Change(Outcome.MENDED, "")


class EditedStory:
    def __init__(
        self, story: Story[CarefulWord], has_articles: bool, has_some: bool, in_sentences: bool
    ) -> None:
        self.words, self.starts, self.landmarks = story.words, story.starts, story.landmarks
        self.has_articles = has_articles  # whether the lexicon allows both "a" and "an"
        self.has_some = has_some
        self.in_sentences = in_sentences  # each is kept alone, so none need agree with another
        self.spared: set[int] = set()  # positions that no rule may delete
        self._places: dict[CarefulWord, list[int]] = {}
        # Kept by `contrast`: where an adjective precedes each word, and the lists ending there.
        self.described: dict[str, list[int]] | None = None
        self.phrases: dict[str, set[frozenset[str]]] = {}
        self.edits: dict[int, SpanEdit] = {}  # by first token, so a token is never edited twice
        self.settled: dict[int, Change] = {}  # by position: the change that covers it
        self.cuts: list[tuple[int, int]] = []  # the positions before and after each deletion

    def places_of(self, word: CarefulWord) -> list[int]:
        if word not in self._places:
            self._places[word] = [at for at, each in enumerate(self.words) if each is word]
        return self._places[word]

    def words_used(self) -> set[str]:
        return {word.low for word in self.words[1:-1]}

    def end(self, at: int) -> int:
        return self.starts[at] + self.words[at].size

    def touches_next(self, at: int) -> bool:
        return self.end(at) == self.starts[at + 1]

    def replace(self, first: int, last: int, change: Change) -> None:
        self.edits[first] = self.starts[first], self.end(last), change
        for at in range(first, last + 1):
            self.settled[at] = change

    def leave(self, first: int, last: int) -> None:
        for at in range(first, last + 1):
            self.settled[at] = _UNCHANGED

    def cut(self, first: int, last: int, change: Change) -> None:
        """Delete these tokens with the space on one side."""
        before, after = first - 1, last + 1
        if self.words[first].is_word and self.words[after].is_word:
            self.edits[first] = self.starts[first], self.starts[after], change
        else:
            self.edits[first] = self.end(before), self.end(last), change
        for at in range(first, after):
            self.settled[at] = change
        self.cuts.append((before, after))

    def is_deleted(self, at: int) -> bool:
        return at in self.settled and self.settled[at].outcome is Outcome.DELETED

    def change_of(self, at: int) -> Change | None:
        return self.settled.get(at) or self.words[at].change

    def becomes_placeholder(self, at: int) -> bool:
        change = self.change_of(at)
        return change is not None and change.outcome in PLACEHOLDERS

    def ends_sentence(self, at: int) -> bool:
        text = self.words[at].text
        is_title_dot = text == "." and self.words[at - 1].low in grammar.TITLES
        return text in grammar.SENTENCE_ENDS and not is_title_dot

    def opens_sentence(self, at: int) -> bool:
        """Whether this is the first word of a sentence or a quotation."""
        before = at - 1
        while self.words[before].text in grammar.QUOTES:
            if self.touches_next(before) or not self.touches_next(before - 1):
                return True
            before -= 1
        return self.ends_sentence(before)

    def unlimited_before(self, at: int) -> Sequence[CarefulWord] | None:
        """The tokens back to the start of the sentence or a "but".

        None if they hold a limiter such as "not", or are too many to tell.
        """
        words = self.words
        for before in range(at - 1, at - REACH, -1):
            word = words[before]
            if word.is_limiter:
                return None
            if word.low in _CLAUSE_STARTS and (word.is_word or self.ends_sentence(before)):
                return words[before + 1 : at]
        return None

    def sentence_after(self, at: int) -> Sequence[CarefulWord]:
        words = self.words
        for after in range(at + 1, at + REACH):
            if words[after].text in grammar.SENTENCE_ENDS:
                break
        return words[at + 1 : after]
