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
from topk_assets.vocabulary.careful.rewrite import CarefulRules
from topk_assets.vocabulary.edits import Change, Edits, Outcome, SpanEdit, splice
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.original import OriginalRules
from topk_assets.vocabulary.rules import Rules, Story
from topk_assets.vocabulary.substitutes.table import Tables
from topk_assets.vocabulary.table import Fate, Word, WordTable

RULE_SETS: dict[str, type[Rules[Any]]] = {"careful": CarefulRules, "original": OriginalRules}

KEPT = "kept"
# A story gets the first of these reasons that applies.
VERDICTS = (KEPT, "empty", "no_words", "reserved_token", "symbol", "too_many_unk", "invalid")
VERDICT_NAMES = np.array(VERDICTS, object)
_CODE = {verdict: code for code, verdict in enumerate(VERDICTS)}
_NO_CAP = 1 << 40


@dataclass(frozen=True)
class RewrittenBatch:
    verdicts: Array  # for each story given, an index into VERDICTS
    stories: pa.RecordBatch  # the kept ones, with every column but `id` and `status`
    # For each story given, the <UNK>s that were held against its cap. That can be more than its
    # `n_unk`, since the first scan comes before `Rules.prepare`.
    charged: Array
    # What the splice was given and the placeholder numbers that it chose, for explanations.
    prepared: Texts
    edits: Edits
    numbers: Array


def meanings(spec: VocabularySpec | None) -> dict[str, str]:
    """What each verdict that drops a story means."""
    cap = "the cap"
    if spec and spec.max_unk_share is not None:
        cap = f"{100 * spec.max_unk_share:g}% of its words"
    elif spec and spec.unk_cap is not None:
        cap = f"the cap of {spec.unk_cap}"
    return {
        "empty": "It is null or blank.",
        "no_words": "It has no letter from a to z.",
        "reserved_token": "It already holds a placeholder or the end token.",
        "symbol": "It has a symbol that the vocabulary lacks, such as #, = or an emoji.",
        "too_many_unk": f"It needs more <UNK>s than {cap}.",
        "invalid": "After its rewrite, something in it was still outside the vocabulary.",
    }


def keep_every_word(texts: Texts) -> tuple[Array, pa.RecordBatch]:
    """Verdicts and stories without a vocabulary, where `original` would only repeat `text`."""
    n_words = count_words(texts)
    kept = texts if n_words.all() else texts.filter(n_words > 0)
    none = np.zeros(len(kept), np.int32)
    columns = {
        "text": kept,
        "original": pa.nulls(len(kept), pa.string()),
        "n_words": n_words[n_words > 0],
        **dict.fromkeys(("n_oov", "n_unk", "n_unk_distinct", "n_names", "n_dropped"), none),
        "unk_lemmas": pa.ListArray.from_arrays(
            np.zeros(len(kept) + 1, np.int32), pa.array([], pa.string())
        ),
    }
    return np.where(n_words > 0, _CODE[KEPT], _CODE["empty"]), pa.record_batch(columns)


class Rewriter:
    def __init__(
        self, lexicon: Lexicon, spec: VocabularySpec, tables: Tables | None = None
    ) -> None:
        """`tables` are read from the files that `spec` names, unless they are given."""
        self.rules: Rules[Any] = (
            CarefulRules(lexicon, spec, tables)
            if spec.rules == "careful"
            else OriginalRules(lexicon, spec)
        )
        self._table = WordTable(self.rules.character_classes(), self.rules.judge)
        self._chunks = WordTable(classify(LETTER, (SKIP, WHITESPACE)), self._judge_chunk)

    def keep(self, originals: Texts) -> tuple[Array, pa.RecordBatch]:
        result = self.rewrite(originals)
        return result.verdicts, result.stories

    def rewrite(self, originals: Texts, *, keep_dropped: bool = False) -> RewrittenBatch:
        """`originals` are repaired and stripped. `keep_dropped` rewrites every one in full."""
        n_words = count_words(originals)
        limits = self._limits(n_words)
        verdicts = np.full(len(originals), _CODE[KEPT])
        charged = np.zeros(len(originals), np.int64)

        def drop(chosen: Array, reason: str) -> None:
            verdicts[chosen & (verdicts == _CODE[KEPT])] = _CODE[reason]

        def charge(unks: Array) -> None:
            np.maximum(charged, unks, out=charged)
            drop(unks > limits, "too_many_unk")

        def wanted() -> Array:
            return np.asarray((verdicts == _CODE[KEPT]) | keep_dropped)

        def scan_wanted(texts: Texts) -> tuple[Scan, Array]:
            budgets = np.where(wanted(), limits + _NO_CAP * keep_dropped, -1)
            scan, changed, certain = self._scan(texts, budgets)
            drop(scan.abandoned, "too_many_unk")
            charge(certain)
            return scan, changed

        for row, reason in self.rules.screen(originals).items():
            verdicts[row] = _CODE[reason]
        verdicts[~matches(originals, "[A-Za-z]")] = _CODE["no_words"]
        verdicts[n_words == 0] = _CODE["empty"]
        texts, (scan, changed) = originals, scan_wanted(originals)
        survivors = originals.filter(wanted())
        if (prepared := self.rules.prepare(survivors)) is not survivors:
            texts = pc.replace_with_mask(originals, wanted(), prepared)
            scan, changed = scan_wanted(texts)

        edits = self._plan(texts, scan, changed, wanted())
        made, covered = edits.tally(len(texts))
        charge(made[:, Outcome.UNK])

        kept = wanted()
        texts, edits = texts.filter(kept), edits.of_rows(kept)
        spliced = splice(texts, edits)
        columns = {
            "text": spliced.texts,
            "original": originals.filter(kept),
            "n_words": n_words[kept],
            "n_oov": covered[kept, : Outcome.MENDED].sum(axis=1),
            "n_unk": made[kept, Outcome.UNK],
            "n_unk_distinct": pc.list_value_length(spliced.unk_lemmas),
            "n_names": made[kept, Outcome.NAME],
            "n_dropped": covered[kept, Outcome.DELETED],
            "unk_lemmas": spliced.unk_lemmas,
        }
        stories = self.rules.polish(pa.record_batch(columns))
        invalid = np.zeros(len(originals), np.bool_)
        invalid[kept] = ~self.inside_vocabulary(stories["text"])
        drop(invalid, "invalid")
        if invalid.any():
            stories = stories.filter(wanted()[kept])
        return RewrittenBatch(verdicts, stories, charged, texts, edits, spliced.numbers)

    def inside_vocabulary(self, texts: Texts) -> Array:
        """Which texts have a word or number, and nothing that is outside the vocabulary."""
        scan = self._chunks.scan(texts)
        inside = matches(texts, r"[A-Za-z\p{Nd}]")
        inside[scan.rows_of(np.flatnonzero(self._chunks.fates.take(scan.ids) > 0))] = False
        return inside

    def _limits(self, n_words: Array) -> Array:
        """The most <UNK>s that each story may have."""
        spec = self.rules.spec
        if spec.max_unk_share is not None and spec.max_unk_share < 1:
            return (n_words * spec.max_unk_share + 1e-9).astype(np.int64)
        return np.full(
            len(n_words), _NO_CAP if spec.unk_cap is None else min(spec.unk_cap, _NO_CAP)
        )

    def _judge_chunk(self, chunk: str) -> Word:
        return Word(chunk, Fate.REJECT if self.rules.find_strays(chunk) else Fate.KEEP)

    def _scan(self, texts: Texts, budgets: Array) -> tuple[Scan, Array, Array]:
        """The scan, where its tokens other than KEEP are, and each text's certain <UNK>s."""
        scan = self._table.scan(texts, budgets)
        changed = np.flatnonzero(self._table.fates.take(scan.ids) > 0)
        # The scan could not count words that were new to it.
        hidden = changed[self._table.fates[scan.ids[changed]] == Fate.HIDE]
        certain = np.bincount(scan.rows_of(hidden), minlength=len(texts))
        return scan, changed, certain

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
        landmarks = np.flatnonzero(self._table.landmarks.take(scan.ids))
        positions, marks = asked.tolist(), landmarks.data
        mark_ends = np.searchsorted(landmarks, scan.bounds).tolist()
        rows: list[int] = []
        edits: list[SpanEdit] = []
        for row, (low, high) in enumerate(pairwise(np.searchsorted(asked, scan.bounds).tolist())):
            if low < high:
                text, my_marks = (
                    raw[text_ends[row] : text_ends[row + 1]],
                    marks[mark_ends[row] : mark_ends[row + 1]],
                )
                story = Story(text, words, starts, bounds[row], bounds[row + 1] - 1, my_marks)
                decided = self.rules.decide(story, positions[low:high])
                edits += decided
                rows += [row] * len(decided)
        return rows, edits
