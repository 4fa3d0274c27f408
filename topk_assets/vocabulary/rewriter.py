"""Rewrite a batch of stories: scan, decide, splice, check.

1. The scan looks every token up, and abandons a story once it is sure to have too many <UNK>s.
2. A word whose fate is the same everywhere gets its edit from the table. Python runs only for
   the few words that depend on their sentence.
3. One splice applies all the edits, and the result is checked afresh against the lexicon.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.scan import CROWDED, LETTER, SKIP, classify
from topk_assets.engine.texts import WHITESPACE, Array, Texts, count_words, matches
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful.rewrite import CarefulRules
from topk_assets.vocabulary.decide import decide, find_changes
from topk_assets.vocabulary.edits import Edits, Outcome, splice
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.original import OriginalRules
from topk_assets.vocabulary.passages import Sentences, choose_passages, cut_passages, find_sentences
from topk_assets.vocabulary.rules import (
    Candidates,
    Fate,
    Rules,
    Word,
    WordTable,
)
from topk_assets.vocabulary.substitutes.table import Tables

RULE_SETS: dict[str, type[Rules[Any]]] = {"careful": CarefulRules, "original": OriginalRules}

KEPT = "kept"
# A story gets the first of these reasons that applies.
VERDICTS = (
    KEPT, "empty", "no_words", "reserved_token", "symbol", "too_many_unk", "invalid", "no_passage",
    "placeholder",
)  # fmt: skip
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


class Kept(NamedTuple):
    """The part of a `RewrittenBatch` that a build needs."""

    verdicts: Array
    stories: pa.RecordBatch
    rows: Array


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
        self._table = WordTable(
            self.rules.character_classes(),
            self.rules.judge,
            self.rules.find_unheard,
            self.rules.columns,
        )
        self._chunks = WordTable(classify(LETTER, (SKIP, WHITESPACE)), self._judge_chunk)
        self.strays_in = lru_cache(CROWDED)(self.rules.find_strays)  # for one text at a time

    def keep(self, originals: Texts) -> Kept:
        result = self.rewrite(originals)
        return Kept(result.verdicts, result.stories, result.rows)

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
        budgets = np.full(len(originals), _NO_CAP) if keep_dropped else limits
        verdicts = np.full(len(originals), _CODE[KEPT])
        charged = np.zeros(len(originals), np.int64)

        def charge(unks: Array) -> None:
            np.maximum(charged, unks, out=charged)
            _drop(verdicts, unks > limits, "too_many_unk")

        def wanted() -> Array:
            return np.asarray((verdicts == _CODE[KEPT]) | keep_dropped)

        def scan_wanted(texts: Texts) -> Candidates:
            found = find_changes(self._table, texts, np.where(wanted(), budgets, -1))
            found = self.rules.look_closer(found, self._table, budgets)
            _drop(verdicts, found.scan.abandoned, "too_many_unk")
            charge(np.bincount(found.rows[found.fates == Fate.HIDE], minlength=len(texts)))
            return found

        has_symbol = np.zeros(len(originals), np.bool_)
        for row, reason in self.rules.screen(originals).items():
            if in_passages and reason == "symbol":
                has_symbol[row] = True
            else:
                verdicts[row] = _CODE[reason]
        verdicts[~matches(originals, "[A-Za-z]")] = _CODE["no_words"]
        verdicts[n_words == 0] = _CODE["empty"]
        texts, found = originals, scan_wanted(originals)
        survivors = originals.filter(wanted())
        prepared = self.rules.prepare(survivors)
        if prepared is not survivors:
            texts = pc.replace_with_mask(originals, wanted(), prepared)
            found = scan_wanted(texts)

        if not in_passages:
            edits, is_over = decide(
                self.rules, self._table, texts, found.of_rows(wanted()), budgets
            )
            _drop(verdicts, is_over, "too_many_unk")
            charge(np.bincount(edits.rows[edits.outcomes == Outcome.UNK], minlength=len(texts)))
            return Plan(verdicts, charged, n_words, texts, edits, None)
        sentences = find_sentences(found.scan, self._table)
        suspects = np.flatnonzero(has_symbol[sentences.rows])  # a symbol costs only its sentence
        spoiled = suspects[list(self.rules.screen(sentences.texts_of(suspects, texts)))]
        sentences.is_whole[spoiled] = False
        is_spared = np.bincount(np.delete(sentences.rows, spoiled), minlength=len(texts)) > 0
        _drop(verdicts, has_symbol & ~is_spared, "symbol")
        is_hopeful = keep_dropped | self._may_have_passages(found, sentences, len(texts))
        sentences.is_whole[~is_hopeful[sentences.rows]] = False  # since they get no edits
        edits, _ = decide(
            self.rules, self._table, texts, found.of_rows(wanted() & is_hopeful), budgets
        )
        return Plan(verdicts, charged, n_words, texts, edits, sentences)

    def _may_have_passages(self, found: Candidates, sentences: Sentences, stories: int) -> Array:
        """Going by the <UNK>s that are certain before any rule has run."""
        hidden = found.only(found.fates == Fate.HIDE)
        places = hidden.rows << 32 | found.scan.starts[hidden.positions]
        opens = choose_passages(sentences, places, stories, self.rules.spec) >= 0
        return np.bincount(sentences.rows[opens], minlength=stories) > 0

    def cut(self, plan: Plan, spec: VocabularySpec) -> RewrittenBatch:
        """The passages that `spec` asks for."""
        assert plan.sentences
        passages = cut_passages(plan.texts, plan.edits, plan.sentences, spec)
        rows, texts, edits = passages.rows, passages.texts, passages.edits
        verdicts = plan.verdicts.copy()
        _drop(verdicts, np.bincount(rows, minlength=len(verdicts)) == 0, "no_passage")
        stories, numbers = self._write(texts, texts, count_words(texts), edits)
        stories = stories.append_column("part", pa.array(passages.parts))
        for name in ("leans", "starts_story", "ends_story"):
            stories = stories.append_column(name, pa.array(getattr(passages, name)))
        return self._checked(
            RewrittenBatch(verdicts, stories, rows, plan.charged, texts, edits, numbers)
        )

    def _checked(self, batch: RewrittenBatch, *, keep_dropped: bool = False) -> RewrittenBatch:
        invalid = batch.rows[~self.inside_vocabulary(batch.stories["text"])]
        _drop(batch.verdicts, np.bincount(invalid, minlength=len(batch.verdicts)) > 0, "invalid")
        if not self.rules.spec.placeholders:
            has_one = count_placeholders(batch.stories) > 0
            _drop(
                batch.verdicts,
                np.isin(np.arange(len(batch.verdicts)), batch.rows[has_one]),
                "placeholder",
            )
        elif not len(invalid):
            return batch
        if keep_dropped:
            return batch
        stays = batch.verdicts[batch.rows] == _CODE[KEPT]
        return replace(batch, stories=batch.stories.filter(stays), rows=batch.rows[stays])

    def _write(
        self, originals: Texts, texts: Texts, n_words: Array, edits: Edits
    ) -> tuple[pa.RecordBatch, Array]:
        """The stories, and the number of each edit's placeholder."""
        made, covered = edits.tally(len(texts))
        spliced = splice(texts, edits)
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
            "retold": np.zeros(len(texts), np.bool_),
        }
        return self.rules.polish(pa.record_batch(columns)), spliced.numbers

    def inside_vocabulary(self, texts: Texts) -> Array:
        """Which texts have a word or number, and nothing that is outside the vocabulary."""
        scan, strays = self._chunks.scan(texts)
        inside = matches(texts, r"[A-Za-z\p{Nd}]")
        inside[scan.rows_of(strays)] = False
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


def _drop(verdicts: Array, chosen: Array, reason: str) -> None:
    verdicts[chosen & (verdicts == _CODE[KEPT])] = _CODE[reason]


def try_caps(rewriter: Rewriter, texts: Texts, caps: Sequence[int]) -> Iterator[Kept]:
    """Several caps at the cost of one rewrite. The rewriter's own cap is the largest of them.

    A cap decides only what stays, never how it is rewritten. There is no such short cut for k: the
    rules around a word depend on whether its neighbours are allowed.
    """
    spec = rewriter.rules.spec
    if spec.keep != "stories":
        plan = rewriter.plan(texts)
        for cap in caps:
            cut = rewriter.cut(plan, spec.model_copy(update={"max_unk": cap}))
            yield Kept(cut.verdicts, cut.stories, cut.rows)
        return
    widest = rewriter.rewrite(texts)
    passed = (widest.verdicts == _CODE[KEPT]) | (widest.verdicts == _CODE["invalid"])
    for cap in caps:
        verdicts = np.where(passed & (widest.charged > cap), _CODE["too_many_unk"], widest.verdicts)
        stays = verdicts[widest.rows] == _CODE[KEPT]
        yield Kept(verdicts, widest.stories.filter(stays), widest.rows[stays])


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
    if spec and not spec.placeholders:
        reasons["placeholder"] = "It needs a <NAME> or a <NUM>, and `placeholders` is false."
    if spec and spec.keep != "stories":
        what = "sentence" if spec.keep == "sentences" else "run of whole sentences"
        reasons["no_passage"] = (
            f"No {what} in it has {spec.least_words:,} word(s), only allowed symbols and no more "
            f"<UNK>s than {cap}."
        )
    return reasons


def keep_every_word(texts: Texts) -> Kept:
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
        "retold": np.zeros(len(kept), np.bool_),
        "unk_lemmas": pa.ListArray.from_arrays(
            np.zeros(len(kept) + 1, np.int32), pa.array([], pa.string())
        ),
    }
    verdicts = np.where(n_words > 0, _CODE[KEPT], _CODE["empty"])
    return Kept(verdicts, pa.record_batch(columns), np.flatnonzero(n_words))


def count_placeholders(stories: pa.RecordBatch) -> Array:
    # As a pattern, since Arrow's plain search is several times slower.
    numbers = pc.count_substring_regex(stories["text"], "<NUM_")
    return np.asarray(np.sum([stories["n_unk"], stories["n_names"], numbers], axis=0))
