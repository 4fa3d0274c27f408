"""Runs of consecutive words, as hashes. Letter case, spacing and punctuation make no difference."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from topk_assets.text.columns import Array, Texts, buffers, change_where, compiled

# For each byte, what it adds to a word's hash. 0 ends the word.
_FOLDED = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))], np.uint8)
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Hashes(NamedTuple):
    """Those of text i are values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Array

    @classmethod
    def of_words(cls, texts: Texts) -> Self:
        """A Chinese or Japanese character is a word. So is the whole of a text that has none.

        >>> from topk_assets.text.columns import as_texts
        >>> Hashes.of_words(as_texts(["Zoë’s 2 cats—gone!", "小猫", "?!"])).counts.tolist()
        [5, 2, 1]
        """
        texts = change_where(texts, ~np.asarray(pc.string_is_ascii(texts)), str.lower)
        return cls(*_hash_words(*buffers(texts), _FOLDED))

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    def filter(self, wanted: Array) -> Self:
        offsets = np.concatenate([[0], np.cumsum(self.counts[wanted])])
        return type(self)(self.values[np.repeat(wanted, self.counts)], offsets)

    def runs(self, length: int) -> Self:
        """Of every `length` words in a row. A shorter text is one run."""
        return type(self)(*_hash_runs(self.values, self.offsets, length))


@compiled
def _hash_words(data: Array, offsets: Array, folded: Array) -> tuple[Array, Array]:
    words = np.empty((offsets[-1] - offsets[0]) // 2 + 2 * len(offsets), np.uint64)
    bounds, count = np.zeros(len(offsets), np.int64), 0
    for row in range(len(offsets) - 1):
        text, word, at = data[offsets[row] : offsets[row + 1]], np.uint64(0), 0
        while at < len(text):
            byte = text[np.uint64(at)]
            if byte < 0x80:  # without a branch at each word's end, which cannot be predicted
                letter = np.uint64(folded[byte])
                words[np.uint64(count)] = word
                count += (letter == 0) & (word != 0)
                word = (word ^ letter) * (_FACTOR * np.uint64(letter != 0))
                at += 1
                continue
            size = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
            is_mark = byte == 0xC2 or byte == 0xE2  # the blocks with quotes, dashes and spaces
            if word and (is_mark or byte > 0xE2):
                words[count], count, word = word, count + 1, np.uint64(0)
            if not is_mark:
                for each in text[at : at + size]:
                    word = (word ^ np.uint64(each)) * _FACTOR
            if byte > 0xE2:
                words[count], count, word = word, count + 1, np.uint64(0)
            at += size
        if not word and count == bounds[row]:
            for each in text:
                word = (word ^ np.uint64(each)) * _FACTOR
        if word or count == bounds[row]:
            words[count], count = word, count + 1
        bounds[row + 1] = count
    return words[:count], bounds


@compiled
def _hash_runs(words: Array, offsets: Array, length: int) -> tuple[Array, Array]:
    runs, bounds, count = np.empty(len(words), np.uint64), np.zeros(len(offsets), np.int64), 0
    leaving = np.uint64(1)
    for _ in range(length):
        leaving *= _FACTOR
    for row in range(len(offsets) - 1):
        mine, rolling = words[offsets[row] : offsets[row + 1]], np.uint64(0)
        for at in range(len(mine)):
            rolling = rolling * _FACTOR + _mixed(mine[at])
            if at >= length:
                rolling -= _mixed(mine[at - length]) * leaving
            if at + 1 >= min(length, len(mine)):
                runs[count], count = _mixed(rolling), count + 1
        bounds[row + 1] = count
    return runs[:count], bounds


@compiled
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(32)) * _FACTOR
    return value ^ value >> np.uint64(29)
