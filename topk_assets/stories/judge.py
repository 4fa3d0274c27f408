"""Which rows are kept. Builds, samples, sweeps and streams all decide it here, in two stages.

A `Judge` does all that needs no other row: cleaning, filters, the split and the rewrite. Workers
run it side by side, and describe each row by a hash, a signature and a size. One process shows
those `Candidates` to `InOrder`, in reading order, which drops copies and stops at a quota. So the
result does not depend on the number of workers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.story_files import in_validation
from topk_assets.engine.texts import Array, Texts, hash_texts, null_where
from topk_assets.engine.workers import reused
from topk_assets.recipe import Cleaning, Recipe, SourceSpec, VocabularySpec
from topk_assets.sources.rows import BOILERPLATE, RowRange, reasons
from topk_assets.stories.clean import normalize
from topk_assets.stories.copies import (
    NO_SIGNATURES,
    SIZE,
    Seen,
    Similar,
    library_version,
    read_signatures,
    sign,
)
from topk_assets.stories.documents import DRAW_REASONS, EXAMPLES, Documents, Draw, Drops, stories_of
from topk_assets.stories.filters import FILTERS, Filter
from topk_assets.stories.leaks import (
    AVOIDED,
    IN_VALIDATION,
    LATE_VALIDATION,
    LEAK_REASONS,
    MEANINGS,
    NEAR_VALIDATION,
    Guard,
)
from topk_assets.stories.retelling.kept import KeptRetellings
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, Rewriter, keep_every_word, meanings
from topk_assets.vocabulary.substitutes.table import NO_TABLES, Tables

DUPLICATE, NEAR_DUPLICATE = "duplicate", "near_duplicate"
SIGNATURES = "signatures"  # the folder, beside `data`

Measure = Callable[[Texts], Array]


@dataclass(frozen=True)
class Judge:
    unread: dict[str, str]  # the reasons that reading gives
    cleaning: Cleaning
    filters: tuple[Filter, ...]
    val_frac: float
    deduplicate: bool  # which `InOrder` does; a judge only names the reason
    batch_size: int
    vocabulary: VocabularySpec | None = None
    lexicon: str | None = None  # as JSON
    tables: Tables = NO_TABLES  # of substitutes
    retellings: KeptRetellings | None = None
    draw: Draw | None = None  # in a study, the rows that are looked at
    last_filter: Filter | None = None  # sees the rewritten texts
    near_duplicates: float | None = None  # `InOrder` drops them, by the judge's signatures
    signs: bool = False  # whether its documents have signatures
    guard_reasons: tuple[str, ...] = ()
    guard: Guard | None = None  # from `LeakGuards`, which reads the source for it
    draws_validation: bool = False  # and the step `Validation` drops what has leaked of that
    holds_back: bool = False  # its validation stories, for the step `Validation` to write

    @classmethod
    def of(cls, recipe: Recipe, source: SourceSpec) -> Self:
        """One that keeps every word."""
        guard_reasons = [NEAR_VALIDATION, IN_VALIDATION] if recipe.guards_training else []
        if recipe.clean.decontaminate:
            guard_reasons.append(AVOIDED)
        if recipe.clean.decontaminate is not None and recipe.is_mix:
            guard_reasons.append(LATE_VALIDATION)
        filters = [make(recipe, source) for make in FILTERS]
        return cls(
            reasons(source),
            recipe.cleaning_of(source),
            tuple(each for each in filters if each),
            recipe.val_frac,
            recipe.clean.deduplicate,
            recipe.batch_size,
            near_duplicates=recipe.clean.near_duplicates,
            signs=bool(recipe.clean.near_duplicates),
            guard_reasons=tuple(guard_reasons),
            draws_validation=not (source.has_own_validation or recipe.allows_leaks),
        )

    @property
    def settings(self) -> object:
        """All that decides `clean`, and which copies are dropped, as JSON. It lacks the guard."""
        filters = [(type(each).__name__, vars(each), list(each.reasons)) for each in self.filters]
        cleaning = asdict(self.cleaning), _ftfy_version() if self.cleaning.repair else None
        near = [(self.near_duplicates, library_version())] if self.near_duplicates else []
        return list(self.unread), cleaning, filters, self.val_frac, self.deduplicate, *near

    @property
    def drops_copies(self) -> bool:
        """Whether a row's fate depends on the rows before it."""
        return self.deduplicate or bool(self.near_duplicates)

    def in_order(self, scratch: Callable[[], Path]) -> InOrder:
        return InOrder(scratch, deduplicate=self.deduplicate, near=self.near_duplicates)

    @property
    def cleaning_reasons(self) -> dict[str, str]:
        return self.unread | {name: why for f in self.filters for name, why in f.reasons.items()}

    @property
    def reasons(self) -> dict[str, str]:
        """Every reason for which a row may be dropped, and what it means."""
        reasons = meanings(self.vocabulary) | self.cleaning_reasons
        if self.last_filter:
            reasons |= self.last_filter.reasons
        if self.draw:
            reasons |= DRAW_REASONS
        reasons |= {name: MEANINGS[name] for name in self.guard_reasons}
        if self.draws_validation:
            reasons |= LEAK_REASONS
        if self.near_duplicates:
            reasons[NEAR_DUPLICATE] = (
                f"Before the rewrite, its similarity to an earlier story is {self.near_duplicates} "
                "or more."
            )
        if self.deduplicate:
            reasons[DUPLICATE] = "An earlier story has the same final text."
        return reasons

    @property
    def cuts_passages(self) -> bool:
        return bool(self.lexicon and self.vocabulary and self.vocabulary.keep != "stories")

    @property
    def signs_files(self) -> bool:
        """Story files lack the whole text of a cut story, so its signature goes beside them."""
        return self.holds_back and self.cuts_passages

    @property
    def rewriter(self) -> Rewriter | None:
        return _rewriter(self.lexicon, self.vocabulary, self.tables) if self.lexicon else None

    def texts_of(self, rows: pa.RecordBatch) -> Texts:
        texts = rows["text"]
        if self.cleaning.markup:
            texts = null_where(texts, np.from_dlpack(rows["dropped"]) == BOILERPLATE)
        return normalize(texts, self.cleaning)

    def clean(self, rows: pa.RecordBatch, held_out: bool | None) -> Documents:
        """`rows` are from `RowRange.read`. A `held_out` of None leaves it to each text's hash."""
        return self._sift(self.texts_of(rows), rows["dropped"], held_out)

    def compare(self, cleaned: Documents, wanted: Array | None = None) -> Compared:
        """Look at the kept texts, or only at the `wanted` rows among them."""
        signs = self.signs or self.signs_files
        if not (signs or self.guard):
            return Compared(None, {})
        wanted = cleaned.is_kept if wanted is None else wanted
        texts, unfit = cleaned.texts.filter(wanted[cleaned.is_kept]), {}
        signatures = signed = None
        if signs:
            signatures = np.zeros((len(wanted), SIZE), np.uint8)
            signatures[wanted] = signed = sign(texts)
        if self.guard:
            for reason, own in self.guard(texts, signed, cleaned.held_out[wanted]).items():
                unfit[reason] = np.zeros(len(wanted), np.bool_)
                unfit[reason][wanted] = own
        return Compared(signatures, unfit)

    def without_held_out_texts(self, rewritten: Documents) -> Documents:
        """Different stories can be rewritten into the same text, and so can their passages."""
        if not self.guard:
            return rewritten
        is_training = ~rewritten.held_out[rewritten.is_kept]
        is_copy = is_training & self.guard.are_held_out(rewritten.texts)
        rewritten = rewritten.dropping(IN_VALIDATION, is_copy)
        if not self.retellings:
            return rewritten
        is_near = is_training[~is_copy] & self.guard.are_near(rewritten.texts, None)
        return rewritten.dropping(NEAR_VALIDATION, is_near)  # a model's text is a new one

    def rewrite(self, texts: Texts) -> tuple[Array, pa.RecordBatch, Array]:
        """The verdicts, the rows that are kept, and the number of the text of each of those."""
        if self.rewriter and self.retellings:
            return self.retellings.rewrite(texts, self.rewriter)
        return self.rewriter.keep(texts) if self.rewriter else keep_every_word(texts)

    def stories(self, rows: RowRange) -> Iterator[Documents]:
        """The rows, cleaned and rewritten, with every column of a story file."""
        first_id = rows.start
        for batch in rows.read(self.batch_size):
            texts = self.texts_of(batch)
            cleaned = self._sift(texts, batch["dropped"], rows.held_out)
            if self.draw:
                cleaned = self.draw.narrow(cleaned, first_id)
            verdicts, stories, taken = self.rewrite(cleaned.texts)
            ids = first_id + np.flatnonzero(cleaned.is_kept)[taken]
            stories = stories.append_column("id", pa.array(ids))
            stories = stories.append_column("status", pa.repeat("ok", len(stories)))
            documents = cleaned.rewritten(verdicts, stories, taken)
            if self.last_filter:
                documents = _filtered(documents, self.last_filter)
            wanted = np.bincount(documents.stories, documents.is_kept) > 0
            documents = self.compare(cleaned, wanted).applied_to(documents)
            documents = self.without_held_out_texts(documents)
            drops = self._drops(texts, documents.reasons[documents.parts == 0], first_id)
            yield replace(documents, drops=drops)
            first_id += len(batch)

    def _sift(self, texts: Texts, unread: pa.Array, held_out: bool | None) -> Documents:
        documents = Documents(
            np.full(len(texts), KEPT, object),
            in_validation(texts, self.val_frac)
            if held_out is None
            else np.full(len(texts), held_out),
            pa.record_batch({"text": texts}),
            np.zeros(len(texts), np.int64),
        )
        codes = np.from_dlpack(unread)
        for code, reason in enumerate(self.unread):
            documents = documents.dropping(reason, codes[documents.is_kept] == code)
        for each in self.filters:
            documents = _filtered(documents, each)
        return documents

    def _drops(self, texts: Texts, reasons: Array, first_id: int) -> Drops:
        drops = Drops()
        for reason in set(reasons.tolist()) - {KEPT}:
            rows = np.flatnonzero(reasons == reason)
            if reason == "symbol" and self.rewriter:
                found = map(self.rewriter.rules.stray_symbols, texts.take(rows).to_pylist())
                drops.symbols = dict(zip((first_id + rows).tolist(), found, strict=True))
            drops.note(reason, (first_id + rows).tolist(), texts.take(rows[:EXAMPLES]))
        return drops


class Compared(NamedTuple):
    """What comparing a batch with other stories needs or found, with an entry for each story."""

    signatures: Array | None
    unfit: dict[str, Array]  # by reason

    def applied_to(self, documents: Documents) -> Documents:
        """A story's passages all share its fate."""
        for reason, unfit in self.unfit.items():
            documents = documents.dropping(reason, unfit[documents.stories[documents.is_kept]])
        return replace(documents, signatures=self.signatures)


def _filtered(documents: Documents, check: Filter) -> Documents:
    """A text gets the first reason that applies. An empty one has a reason of its own, later."""
    texts = documents.texts
    has_text, is_left = np.asarray(pc.binary_length(texts)) > 0, np.ones(len(texts), np.bool_)
    for reason, unfit in check(texts).items():
        unfit = unfit & has_text
        documents = documents.dropping(reason, unfit[is_left])
        is_left &= ~unfit
    return documents


@cache
def _ftfy_version() -> str:
    return metadata.version("ftfy")


@reused
def _rewriter(lexicon: str, spec: VocabularySpec, tables: Tables) -> Rewriter:
    """Kept between shards, so that a worker judges each word once."""
    return Rewriter(Lexicon.model_validate_json(lexicon), spec, tables)


@dataclass(frozen=True)
class Candidates:
    """Documents without their text. Each array but the last has one entry a row."""

    reasons: Array
    held_out: Array
    hashes: Array  # 0 for a dropped row, or if copies are kept
    sizes: Array  # what a row counts toward a quota: 0 if it is dropped or held out
    parts: Array  # as in `Documents`
    signatures: Array  # a line for each story, or none at all

    @classmethod
    def of(cls, documents: Documents, *, hashed: bool, measure: Measure | None = None) -> Self:
        count, is_kept = len(documents.reasons), documents.is_kept
        hashes, sizes = np.zeros((count, 2), np.uint64), np.zeros(count, np.int64)
        if hashed:
            hashes[is_kept] = hash_texts(documents.texts)
        if measure:
            sizes[is_kept] = measure(documents.texts)
        sizes *= ~documents.held_out
        signatures = NO_SIGNATURES if documents.signatures is None else documents.signatures
        reasons, held_out, parts = documents.reasons, documents.held_out, documents.parts
        return cls(reasons, held_out, hashes, sizes, parts, signatures)

    @classmethod
    def joined(cls, batches: Sequence[Candidates]) -> Self:
        empty = Candidates(
            reasons=np.zeros(0, object),
            held_out=np.zeros(0, bool),
            hashes=np.zeros((0, 2), np.uint64),
            sizes=np.zeros(0, int),
            parts=np.zeros(0, int),
            signatures=NO_SIGNATURES,
        )
        columns = zip(*(vars(each).values() for each in (empty, *batches)), strict=True)
        return cls(*map(np.concatenate, columns))


class Choice(NamedTuple):
    reasons: Array  # of the rows that were reached, which are all unless a quota or cap ended it
    size: int  # of the rows kept


class InOrder:
    """`Judge.in_order` makes the right one for a judge.

    Near copies go first, and whole stories at a time. Then go the copies among the rows left.
    """

    def __init__(
        self, scratch: Callable[[], Path], *, deduplicate: bool, near: float | None = None
    ) -> None:
        self.deduplicates = deduplicate
        self._seen = Seen(scratch()) if deduplicate else None
        self._similar = Similar(scratch(), near) if near else None
        self._saved = 0  # signatures

    def save_signatures(self, folder: Path, key: str) -> None:
        """Those chosen since the last call. Story files lack the whole text of a cut story."""
        if self._similar:
            (folder / SIGNATURES).mkdir(exist_ok=True)
            latest = self._similar.since(self._saved)
            (folder / SIGNATURES / f"{key}.bin").write_bytes(latest.ravel().data)
            self._saved = self._similar.count

    def remember_signatures(self, files: Iterable[Path]) -> None:
        """Those that an earlier build or step saved."""
        if self._similar:
            for path in files:
                self._similar.add(read_signatures(path))
            self._saved = self._similar.count

    def remember(self, hashes: Array) -> None:
        """Of documents that come earlier, and were chosen by an earlier build or step."""
        if self._seen:
            self._seen.add(hashes)

    def choose(
        self, candidates: Candidates, *, quota: float = math.inf, cap: float = math.inf
    ) -> Choice:
        """A cap is never passed. A quota is reached, so passed by less than one document."""
        reasons = candidates.reasons.copy()
        is_kept = reasons == KEPT
        if self._similar:
            story = stories_of(candidates.parts)
            stories = np.unique(story[is_kept])
            is_near = self._similar.add_unless_near(candidates.signatures[stories])
            copies = np.flatnonzero(is_kept & np.isin(story, stories[is_near]))
            reasons[copies], is_kept[copies] = NEAR_DUPLICATE, False
        if self._seen:
            copies = np.flatnonzero(is_kept)[self._seen.find_copies(candidates.hashes[is_kept])]
            reasons[copies], is_kept[copies] = DUPLICATE, False
        running = np.cumsum(candidates.sizes * is_kept)
        under_cap = int(np.searchsorted(running, cap, side="right"))
        rows = min(under_cap, int(np.searchsorted(running, quota)) + 1)
        if self._seen:
            self._seen.add(candidates.hashes[:rows][is_kept[:rows]])
        if self._similar:
            self._similar.take_back(int((~np.isin(stories[~is_near], story[:rows])).sum()))
        return Choice(reasons[:rows], int(running[rows - 1]) if rows else 0)
