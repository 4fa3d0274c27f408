"""Sentences: cut from English documents, and held as token ids.

Paragraphs that were wrapped at a fixed width become one line each. One compiled pass then cuts at
every line end, and wherever a space follows a stop and its closing quotes. A few patterns undo the
cuts that fall inside a sentence. Time is linear in the bytes, and nothing is lost but white space.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
import pyarrow.compute as pc

from topk_assets.engine.texts import (
    Array,
    Texts,
    buffers,
    change_where,
    compiled,
    from_buffers,
    matches,
    strip,
)

_TITLES = "mr|mrs|ms|dr|prof|rev|st|mt|ft|gen|col|lt|sgt|capt|gov|sen|vs|cf|var|e\\.g|i\\.e"
_BEFORE_NUMBERS = "nos?|vol|fig|pp?|ca?|approx|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
_SPEECH = "said|says|asked|asks|(?:repl|cr)ie[ds]|(?:shout|yell|exclaim|whisper|answer)(?:ed|s)"

# A cut is undone where the text after it matches the first pattern, and the text before it the
# second.
_INSIDE_A_SENTENCE = (
    # Mr. Brown; J. Smith; 1. Mix the flour
    ("", rf"(?:(?i:\b(?:{_TITLES}))|(?:^|[\s(.\"])[A-HJ-Z]|^\s*\d\d?)\.\s+$"),
    # No. 5
    (r"^\d", rf"(?i)\b(?:{_BEFORE_NUMBERS})\.\s+$"),
    # "Stop!" she said; well... maybe; 5 lb. of flour. Text without capitals is still cut.
    (r"^\p{Ll}", r"^\PL*\p{Lu}|(?:[^.!?\s]|\.\s?\.|\.\pL\.)\s+$"),
    # "May I?" Tom asked.
    (rf"^\S+ (?:and \S+ )?(?:{_SPEECH})\b[^\"“]*$", r"[!?] ?[\"”]\s+$"),
    # A quotation mark is not a sentence.
    (r"^[\"'”’]\s*$", ""),
)

_WRAPPED_WIDTHS = range(40, 101)  # titles and lists have shorter lines, and prose has longer ones
_BREAK_WITHOUT_STOP = r"[^.!?\"”\s][ \r]*\n *\S"
_LAST_LINE = re.compile(r"[.!?…:;—-]\W{0,3}_?$")

# Byte classes. A MARK may open a sentence or close one; a TRAILER only continues a character.
_OTHER, _SPACE, _NEWLINE, _STOP, _CLOSER, _MARK, _PAUSE, _TRAILER = range(8)
_CLASSES = np.full(256, _OTHER, np.uint8)
for _kind, _members in (
    (_SPACE, b" \t"),
    (_NEWLINE, b"\n\r"),
    (_STOP, b".!?"),
    (_CLOSER, b")]"),
    (_MARK, b"\"'*_\xc2\xe2"),  # the last two lead the UTF-8 of typographic quotes and dashes
    (_PAUSE, b",;:"),
    (_TRAILER, range(0x80, 0xC0)),
):
    _CLASSES[list(_members)] = _kind
_QUOTE = ord('"')


def split_sentences(documents: Texts) -> Texts:
    """The sentences of all the documents, in order and stripped.

    >>> from topk_assets.engine.texts import as_texts
    >>> split_sentences(as_texts(['"Hi!" said Mr. Fox. It cost 2.50.', "Bye"])).to_pylist()
    ['"Hi!" said Mr. Fox.', 'It cost 2.50.', 'Bye']
    """
    documents = documents.fill_null("") if documents.null_count else documents
    documents = change_where(documents, matches(documents, _BREAK_WITHOUT_STOP), _unwrap)
    data, offsets = buffers(documents)
    cuts, certain = _cut(data, offsets, _CLASSES)
    parts, stands = from_buffers(data, cuts), np.ones(len(cuts), np.bool_)
    doubtful = np.flatnonzero(~certain)
    for after, before in _INSIDE_A_SENTENCE:
        found = doubtful[matches(parts, after)[doubtful]] if after else doubtful
        stands[found[matches(parts.take(found - 1), before)]] = False
    sentences = strip(from_buffers(data, cuts[stands]))
    return sentences.filter(pc.not_equal(sentences, ""))


def _unwrap(document: str) -> str:
    return "\n\n".join(map(_unwrap_paragraph, re.split(r"\n\s*\n", document)))


def _unwrap_paragraph(paragraph: str) -> str:
    lines = [line.strip() for line in paragraph.strip().split("\n")]
    is_wrapped = (
        all(len(line) in _WRAPPED_WIDTHS for line in lines[:-1])
        and len(lines[-1]) <= _WRAPPED_WIDTHS[-1]
        and _LAST_LINE.search(lines[-1])
        and re.search(_BREAK_WITHOUT_STOP, paragraph)
    )
    return " ".join(lines) if is_wrapped else paragraph


@compiled
def _cut(data: Array, offsets: Array, classes: Array) -> tuple[Array, Array]:
    """Offsets that tile the documents, and which of them end a line or a document."""
    most = offsets[-1] - offsets[0] + len(offsets)
    cuts, certain = np.empty(most, np.int64), np.empty(most, np.bool_)
    cuts[0], certain[0], count = offsets[0], True, 1
    for row in range(len(offsets) - 1):
        stopped = quoted = False
        end = offsets[row + 1]
        for at in range(offsets[row], end):
            byte = data[at]
            kind = classes[byte]
            if kind <= _SPACE and not stopped:
                continue
            if stopped and kind in (_OTHER, _MARK) and classes[data[at - 1]] == _SPACE:
                # Tokenized text has a space before a closing quote too: `" Go . " He went .`
                alone = at + 1 == end or _SPACE <= classes[data[at + 1]] <= _NEWLINE
                if not (byte == _QUOTE and quoted and alone):
                    cuts[count], certain[count], count, stopped = at, False, count + 1, False
            if kind == _NEWLINE:
                cuts[count], certain[count], count = at + 1, True, count + 1
                stopped = quoted = False
            elif kind == _STOP or (byte == 0xA6 and data[at - 1] == 0x80 and data[at - 2] == 0xE2):
                stopped = True  # the three bytes are …
            elif kind in (_OTHER, _PAUSE):
                stopped = False
            elif byte == _QUOTE:
                quoted = not quoted
        cuts[count], certain[count], count = end, True, count + 1
    return cuts[:count].copy(), certain[:count].copy()


class TextEncoder(Protocol):
    def encode(self, texts: Texts) -> tuple[Array, Array]:
        """All the ids, and how many each text has."""

    @property
    def dtype(self) -> np.dtype[Any]: ...


@dataclass(frozen=True)
class Sentences:
    ids: Array  # of all sentences, end to end
    lengths: Array

    @classmethod
    def joined(cls, parts: Sequence["Sentences"]) -> Self:
        return cls(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.lengths for part in parts], dtype=np.int64),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def ends(self) -> Array:
        return np.cumsum(self.lengths, dtype=np.int64)

    @property
    def starts(self) -> Array:
        return np.asarray(self.ends - self.lengths)

    def owners(self, positions: Array) -> Array:
        """The sentence that each position in `ids` lies in."""
        return np.searchsorted(self.ends, positions, side="right")

    def filter(self, keep: Array) -> "Sentences":
        return Sentences(self.ids[np.repeat(keep, self.lengths)], self.lengths[keep])

    def insert(self, owners: Array, places: Array, ids: Array) -> "Sentences":
        """With each id put into its owner's sentence, after that many of the present tokens."""
        return Sentences(
            np.insert(self.ids, self.starts[owners] + places, ids),
            self.lengths + np.bincount(owners, minlength=len(self)),
        )


Family = Literal["shuffle", "reverse", "hop"]

# The last two count the tokens of its sentence that come before the marker.
VERB = np.dtype(
    [("sentence", "i8"), ("is_plural", "u1"), ("after_verb", "i4"), ("after_words", "i4")]
)


@dataclass(frozen=True)
class Prepared:
    """What the languages of one family share for one shard."""

    family: Family
    sentences: Sentences  # those that stay, without markers
    markers: Array  # the ids of the family's markers
    verbs: Array  # of VERB, in reading order; only hop has any

    @classmethod
    def joined(cls, parts: Sequence["Prepared"]) -> Self:
        """Of one part or more."""
        verbs = np.concatenate([part.verbs for part in parts])
        firsts = np.cumsum([0, *(len(part.sentences) for part in parts[:-1])])
        verbs["sentence"] += np.repeat(firsts, [len(part.verbs) for part in parts])
        sentences = Sentences.joined([part.sentences for part in parts])
        return cls(parts[0].family, sentences, parts[0].markers, verbs)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(
                file,
                family=self.family,
                ids=self.sentences.ids,
                lengths=self.sentences.lengths,
                markers=self.markers,
                verbs=self.verbs,
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            sentences = Sentences(saved["ids"], saved["lengths"])
            return cls(saved["family"].item(), sentences, saved["markers"], saved["verbs"])


def saved_lengths(path: Path) -> Array:
    """The sentence lengths in a saved file, without reading its tokens."""
    with np.load(path) as saved:
        return np.asarray(saved["lengths"])
