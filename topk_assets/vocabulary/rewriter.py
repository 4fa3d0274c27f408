"""Rewrite a batch of stories: scan, decide, splice, check.

1. The scan looks every token up, and abandons a story once it is sure to have too many <UNK>s.
2. A word whose fate is the same everywhere gets its edit from the table. Python runs only for
   the few words that depend on their sentence.
3. One splice applies all the edits, and the result is checked afresh against the lexicon.
"""

from dataclasses import dataclass, replace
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
from topk_assets.vocabulary.passages import cut_passages
from topk_assets.vocabulary.rules import Rules, Story
from topk_assets.vocabulary.sentences import Sentences, find_sentences
from topk_assets.vocabulary.substitutes.table import Tables
from topk_assets.vocabulary.table import Fate, Word, WordTable

RULE_SETS: dict[str, type[Rules[Any]]] = {"careful": CarefulRules, "original": OriginalRules}

KEPT = "kept"
# A story gets the first of these reasons that applies.
VERDICTS = (
    *(KEPT, "empty", "no_words", "reserved_token", "symbol"),
    *("too_many_unk", "invalid", "no_passage"),
)
VERDICT_NAMES = np.array(VERDICTS, object)
_CODE = {verdict: code for code, verdict in enumerate(VERDICTS)}
_NO_CAP = 1 << 40


@dataclass(frozen=True)
class Plan:
    """The edits of a batch, before any is made."""

    verdicts: Array
    charged: Array
    n_words: Array
    texts: Texts
    edits: Edits
    sentences: Sentences | None  # if passages are kept


@dataclass(frozen=True)
class RewrittenBatch:
    verdicts: Array  # for each story given, an index into VERDICTS
    stories: pa.RecordBatch  # the kept ones or their passages, with all columns but id and status
    rows: Array  # for each of those, the story given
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
    reasons = {
        "empty": "It is null or blank, or held only markup.",
        "no_words": "It has no letter from a to z.",
        "reserved_token": "It already holds a placeholder or the end token.",
        "symbol": "It has a symbol that the vocabulary lacks, such as #, = or an emoji.",
        "too_many_unk": f"It needs more <UNK>s than {cap}.",
        "invalid": "After its rewrite, something in it was still outside the vocabulary.",
    }
    if spec and spec.keep != "stories":
        what = "sentence" if spec.keep == "sentences" else "run of whole sentences"
        reasons["no_passage"] = (
            f"No {what} in it has {spec.least_words:,} word(s) and no more <UNK>s than {cap}."
        )
    return reasons


def keep_every_word(texts: Texts) -> tuple[Array, pa.RecordBatch, Array]:
    """Verdicts and stories without a vocabulary, where `original` would only repeat `text`."""
    n_words = count_words(texts)
    kept = texts if n_words.all() else texts.filter(n_words > 0)
    none = np.zeros(len(kept), np.int32)
    columns = {
        "text": kept,
        "original": pa.nulls(len(kept), pa.string()),
        "n_words": n_words[n_words > 0],
        **dict.fromkeys(("n_oov", "n_unk", "n_unk_distinct", "n_names", "n_dropped"), none),
        "n_substituted": none,
        "unk_lemmas": pa.ListArray.from_arrays(
            np.zeros(len(kept) + 1, np.int32), pa.array([], pa.string())
        ),
    }
    verdicts = np.where(n_words > 0, _CODE[KEPT], _CODE["empty"])
    return verdicts, pa.record_batch(columns), np.flatnonzero(n_words)


def count_placeholders(stories: pa.RecordBatch) -> Array:
    counts = stories["n_unk"], stories["n_names"], pc.count_substring(stories["text"], "<NUM_")
    return np.asarray(np.sum(counts, axis=0))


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

    def keep(self, originals: Texts) -> tuple[Array, pa.RecordBatch, Array]:
        result = self.rewrite(originals)
        return result.verdicts, result.stories, result.rows

    def rewrite(self, originals: Texts, *, keep_dropped: bool = False) -> RewrittenBatch:
        """`originals` are cleaned. `keep_dropped` rewrites every one in full, and cuts none."""
        plan = self.plan(originals, keep_dropped=keep_dropped)
        if self.rules.spec.keep != "stories" and not keep_dropped:
            return self.cut(plan, self.rules.spec)
        kept = (plan.verdicts == _CODE[KEPT]) | keep_dropped
        texts, edits = plan.texts.filter(kept), plan.edits.of_rows(kept)
        stories, numbers = self._write(originals.filter(kept), texts, plan.n_words[kept], edits)
        written = RewrittenBatch(
            plan.verdicts, stories, np.flatnonzero(kept), plan.charged, texts, edits, numbers
        )
        return self._checked(written, keep_dropped=keep_dropped)

    def plan(self, originals: Texts, *, keep_dropped: bool = False) -> Plan:
        n_words = count_words(originals)
        in_passages = self.rules.spec.keep != "stories"
        limits = np.full(len(originals), _NO_CAP) if in_passages else self._limits(n_words)
        verdicts = np.full(len(originals), _CODE[KEPT])
        charged = np.zeros(len(originals), np.int64)

        def charge(unks: Array) -> None:
            np.maximum(charged, unks, out=charged)
            _drop(verdicts, unks > limits, "too_many_unk")

        def wanted() -> Array:
            return np.asarray((verdicts == _CODE[KEPT]) | keep_dropped)

        def scan_wanted(texts: Texts) -> tuple[Scan, Array]:
            budgets = np.where(wanted(), limits + _NO_CAP * keep_dropped, -1)
            scan, changed, certain = self._scan(texts, budgets)
            _drop(verdicts, scan.abandoned, "too_many_unk")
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

        edits = self._edits(texts, scan, changed, wanted())
        charge(np.bincount(edits.rows[edits.outcomes == Outcome.UNK], minlength=len(texts)))
        words, sizes = self._table.words, self._table.sizes
        sentences = find_sentences(scan, words, sizes) if in_passages else None
        return Plan(verdicts, charged, n_words, texts, edits, sentences)

    def cut(self, plan: Plan, spec: VocabularySpec) -> RewrittenBatch:
        """The passages that `spec` asks for."""
        assert plan.sentences
        passages, verdicts = (
            cut_passages(plan.texts, plan.edits, plan.sentences, spec),
            plan.verdicts.copy(),
        )
        rows, texts, edits = passages.rows, passages.texts, passages.edits
        _drop(verdicts, np.bincount(rows, minlength=len(verdicts)) == 0, "no_passage")
        stories, numbers = self._write(texts, texts, count_words(texts), edits)
        stories = stories.append_column("part", pa.array(passages.parts))
        stories = stories.append_column("leans", pa.array(passages.leans > 0))
        return self._checked(
            RewrittenBatch(verdicts, stories, rows, plan.charged, texts, edits, numbers)
        )

    def _checked(self, batch: RewrittenBatch, *, keep_dropped: bool = False) -> RewrittenBatch:
        invalid = batch.rows[~self.inside_vocabulary(batch.stories["text"])]
        _drop(batch.verdicts, np.bincount(invalid, minlength=len(batch.verdicts)) > 0, "invalid")
        if keep_dropped or not len(invalid):
            return batch
        stays = batch.verdicts[batch.rows] == _CODE[KEPT]
        return replace(batch, stories=batch.stories.filter(stays), rows=batch.rows[stays])

    def _write(
        self, originals: Texts, texts: Texts, n_words: Array, edits: Edits
    ) -> tuple[pa.RecordBatch, Array]:
        """The stories, and the number of each edit's placeholder."""
        (made, covered), spliced = edits.tally(len(texts)), splice(texts, edits)
        columns = {
            "text": spliced.texts,
            "original": originals,
            "n_words": n_words,
            "n_oov": covered[:, : Outcome.MENDED].sum(axis=1),
            "n_unk": made[:, Outcome.UNK],
            "n_unk_distinct": pc.list_value_length(spliced.unk_lemmas),
            "n_names": made[:, Outcome.NAME],
            "n_dropped": covered[:, Outcome.DELETED],
            "unk_lemmas": spliced.unk_lemmas,
            "n_substituted": covered[:, Outcome.SUBSTITUTED],
        }
        return self.rules.polish(pa.record_batch(columns)), spliced.numbers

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

    def _edits(self, texts: Texts, scan: Scan, changed: Array, wanted: Array) -> Edits:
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


def _drop(verdicts: Array, chosen: Array, reason: str) -> None:
    verdicts[chosen & (verdicts == _CODE[KEPT])] = _CODE[reason]
