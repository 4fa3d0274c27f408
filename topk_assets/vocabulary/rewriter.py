"""Rewrite a batch of stories: scan, decide, splice, check.

1. The scan looks every token up, and abandons a story once it is sure to have too many <UNK>s.
2. A word whose fate is the same everywhere gets its edit from the table. Python runs only for
   the few words that depend on their sentence.
3. One splice applies all the edits, and the result is checked afresh against the lexicon.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts, buffers, matches
from topk_assets.text.repair import WHITESPACE, count_words
from topk_assets.text.scan import LETTER, SKIP, Scan, classify
from topk_assets.vocabulary.edits import Change, Edits, Outcome, SpanEdit, splice
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.original import OriginalRules
from topk_assets.vocabulary.rules import Rules, Story
from topk_assets.vocabulary.table import Fate, Word, WordTable

RULE_SETS: dict[str, type[Rules[Any]]] = {"original": OriginalRules}

KEPT = "kept"
VERDICTS = (KEPT, "empty", "no_words", "too_many_unk", "invalid")
_CODE = {verdict: code for code, verdict in enumerate(VERDICTS)}


@dataclass(frozen=True)
class Rewritten:
    verdicts: Array  # for each story given, an index into VERDICTS
    stories: pa.RecordBatch  # the kept ones, with every column but `id` and `status`


class Rewriter:
    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        self.rules = RULE_SETS[spec.rules](lexicon, spec)
        self._table = WordTable(self.rules.character_classes(), self.rules.judge)
        self._chunks = WordTable(classify(LETTER, (SKIP, WHITESPACE)), self._judge_chunk)

    def rewrite(self, originals: Texts) -> Rewritten:
        """`originals` are repaired and stripped."""
        n_words = count_words(originals)
        limits = np.full(len(originals), self.rules.spec.max_unk, np.int64)
        verdicts = np.full(len(originals), _CODE[KEPT])

        def drop(chosen: Array, reason: str) -> None:
            verdicts[chosen & (verdicts == _CODE[KEPT])] = _CODE[reason]

        drop(n_words == 0, "empty")
        drop(~matches(originals, "[A-Za-z]"), "no_words")
        scan, changed, too_many = self._scan(originals, limits)
        drop(too_many, "too_many_unk")
        survivors = originals.filter(~too_many)
        texts = originals
        if (prepared := self.rules.prepare(survivors)) is not survivors:
            texts = pc.replace_with_mask(originals, ~too_many, prepared)
            scan, changed, too_many = self._scan(texts, np.where(too_many, -1, limits))
            drop(too_many, "too_many_unk")

        edits = self._plan(texts, scan, changed, verdicts == _CODE[KEPT])
        tally = np.bincount(
            edits.rows * len(Outcome) + edits.outcomes, minlength=len(texts) * len(Outcome)
        ).reshape(-1, len(Outcome))
        drop(tally[:, Outcome.UNK] > limits, "too_many_unk")

        kept = verdicts == _CODE[KEPT]
        spliced, tally = splice(texts.filter(kept), edits.of_rows(kept)), tally[kept]
        stories = self.rules.polish(
            pa.record_batch(
                {
                    "text": spliced.texts,
                    "original": originals.filter(kept),
                    "n_words": n_words[kept],
                    "n_oov": tally[:, : Outcome.MENDED].sum(axis=1),
                    "n_unk": tally[:, Outcome.UNK],
                    "n_unk_distinct": pc.list_value_length(spliced.unk_lemmas),
                    "n_names": tally[:, Outcome.NAME],
                    "n_dropped": tally[:, Outcome.DELETED],
                    "unk_lemmas": spliced.unk_lemmas,
                }
            )
        )
        valid = self.inside_vocabulary(stories["text"])
        verdicts[np.flatnonzero(kept)[~valid]] = _CODE["invalid"]
        return Rewritten(verdicts, stories if valid.all() else stories.filter(valid))

    def inside_vocabulary(self, texts: Texts) -> Array:
        """Which texts have a word or number, and nothing that is outside the vocabulary."""
        scan = self._chunks.scan(texts)
        inside = matches(texts, r"[A-Za-z\p{Nd}]")
        inside[scan.rows_of(np.flatnonzero(self._chunks.fates.take(scan.ids)))] = False
        return inside

    def _judge_chunk(self, chunk: str) -> Word:
        return Word(chunk, Fate.REJECT if self.rules.find_strays(chunk) else Fate.KEEP)

    def _scan(self, texts: Texts, limits: Array) -> tuple[Scan, Array, Array]:
        """The scan, where its tokens other than KEEP are, and the texts sure to pass the limit."""
        scan = self._table.scan(texts, limits)
        changed = np.flatnonzero(self._table.fates.take(scan.ids))
        # The scan could not count words that were new to it.
        hidden = changed[self._table.fates[scan.ids[changed]] == Fate.HIDE]
        certain = np.bincount(scan.rows_of(hidden), minlength=len(texts))
        return scan, changed, scan.abandoned | (certain > limits)

    def _plan(self, texts: Texts, scan: Scan, changed: Array, wanted: Array) -> Edits:
        """The edits of the wanted stories: those that the table knows, and those of the rules."""
        changed = changed[wanted[scan.rows_of(changed)]]
        is_asked = self._table.fates[scan.ids[changed]] == Fate.ASK
        fixed = changed[~is_asked]
        distinct, fixed_changes = np.unique(scan.ids[fixed], return_inverse=True)
        changes: list[Change] = [word.change for word in self._table.words[distinct]]

        rows, decided = self._ask(texts, scan, changed[is_asked])
        starts, ends, chosen = zip(*decided, strict=True) if decided else ((), (), ())
        number_of = {change: len(changes) + n for n, change in enumerate(dict.fromkeys(chosen))}
        columns = [
            np.concatenate([known, np.array(asked, np.int64)])
            for known, asked in (
                (scan.rows_of(fixed), rows),
                (scan.starts[fixed], starts),
                (scan.starts[fixed] + self._table.sizes[scan.ids[fixed]], ends),
                (fixed_changes, [number_of[change] for change in chosen]),
            )
        ]
        order = np.argsort(columns[0] << 32 | columns[2], kind="stable")
        edit_rows, edit_starts, edit_ends, change_ids = (column[order] for column in columns)
        return Edits(edit_rows, edit_starts, edit_ends, change_ids, [*changes, *number_of])

    def _ask(self, texts: Texts, scan: Scan, asked: Array) -> tuple[list[int], list[SpanEdit]]:
        data, offsets = buffers(texts)
        raw, text_ends, bounds = data.data, offsets.tolist(), scan.bounds.tolist()
        words, starts = self._table.words.take(scan.ids).tolist(), scan.starts.data
        positions = asked.tolist()
        rows: list[int] = []
        edits: list[SpanEdit] = []
        for row, (low, high) in enumerate(pairwise(np.searchsorted(asked, scan.bounds).tolist())):
            if low < high:
                text = bytes(raw[text_ends[row] : text_ends[row + 1]])
                story = Story(text, words, starts, bounds[row], bounds[row + 1] - 1)
                decided = self.rules.decide(story, positions[low:high])
                edits += decided
                rows += [row] * len(decided)
        return rows, edits
