"""All that happens to a row without regard to other rows: cleaning, filters, split and rewrite.

Builds, lexicon samples, sweeps and streams all send their rows through a `Judge`.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.recipe import Cleaning, Recipe, SourceSpec, VocabularySpec
from topk_assets.selection.documents import Documents
from topk_assets.selection.draw import DRAW_REASONS, Draw
from topk_assets.selection.drops import EXAMPLES, Drops
from topk_assets.selection.filters import FILTERS, Filter
from topk_assets.selection.guard import (
    AVOIDED,
    IN_VALIDATION,
    LATE_VALIDATION,
    MEANINGS,
    NEAR_VALIDATION,
    Guard,
)
from topk_assets.selection.leaks import LEAK_REASONS
from topk_assets.selection.order import DUPLICATE, NEAR_DUPLICATE, InOrder
from topk_assets.selection.similar import SIZE, library_version, sign
from topk_assets.sources import RowRange, chunks
from topk_assets.text.clean import normalize
from topk_assets.text.columns import Array, Texts, null_where
from topk_assets.text.split import in_validation
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, Rewriter, keep_every_word, meanings
from topk_assets.vocabulary.substitutes.table import NO_TABLES, Tables
from topk_assets.workers import reused


class Compared(NamedTuple):
    """What comparing a batch with other stories needs or found, with an entry for each story."""

    signatures: Array | None
    unfit: dict[str, Array]  # by reason

    def applied_to(self, documents: Documents) -> Documents:
        """A story's passages all share its fate."""
        for reason, unfit in self.unfit.items():
            documents = documents.dropping(reason, unfit[documents.stories[documents.is_kept]])
        return replace(documents, signatures=self.signatures)


@dataclass(frozen=True)
class Judge:
    unread: dict[str, str]  # the reasons that reading gives
    cleaning: Cleaning
    filters: tuple[Filter, ...]
    val_frac: float
    deduplicate: bool  # which `order.InOrder` does; a judge only names the reason
    batch_size: int
    vocabulary: VocabularySpec | None = None
    lexicon: str | None = None  # as JSON
    tables: Tables = NO_TABLES  # of substitutes
    draw: Draw | None = None  # in a study, the rows that are looked at
    last_filter: Filter | None = None  # sees the rewritten texts
    near_duplicates: float | None = None  # `InOrder` drops them, by the judge's signatures
    signs: bool = False  # whether its documents have signatures
    guard_reasons: tuple[str, ...] = ()
    guard: Guard | None = None  # from `steps.guarding`, which reads the source for it
    draws_validation: bool = False  # and `steps.validation` drops what has leaked of that
    holds_back: bool = False  # its validation stories, for `steps.validation` to write

    @classmethod
    def of(cls, recipe: Recipe, source: SourceSpec) -> Self:
        """One that keeps every word."""
        guard_reasons = [NEAR_VALIDATION, IN_VALIDATION] if recipe.guards_training else []
        if recipe.clean.decontaminate is not None:
            if recipe.clean.decontaminate:
                guard_reasons.append(AVOIDED)
            if recipe.is_mix:
                guard_reasons.append(LATE_VALIDATION)
        return cls(
            chunks.reasons(source),
            recipe.cleaning_of(source),
            tuple(filter(None, (for_source(recipe, source) for for_source in FILTERS))),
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
        filters = [(type(each).__name__, vars(each), [*each.reasons]) for each in self.filters]
        cleaning = asdict(self.cleaning), _ftfy_version() if self.cleaning.repair else None
        near = [(self.near_duplicates, library_version())] if self.near_duplicates else []
        return [*self.unread], cleaning, filters, self.val_frac, self.deduplicate, *near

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
            texts = null_where(texts, np.from_dlpack(rows["dropped"]) == chunks.BOILERPLATE)
        return normalize(texts, self.cleaning)

    def clean(self, rows: pa.RecordBatch, held_out: bool | None) -> Documents:
        """`rows` are as `chunks.ROWS`. A `held_out` of None leaves it to each text's hash."""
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
        return rewritten.dropping(IN_VALIDATION, is_copy)

    def rewrite(self, texts: Texts) -> tuple[Array, pa.RecordBatch, Array]:
        """The verdicts, the rows that are kept, and the number of the text of each of those."""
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
