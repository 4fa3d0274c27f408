"""All that happens to a row without regard to other rows: cleaning, filters, split and rewrite.

Builds, lexicon samples, sweeps and streams all send their rows through a `Judge`.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.recipe import Cleaning, Recipe, SourceSpec, VocabularySpec
from topk_assets.selection.documents import Documents
from topk_assets.selection.filters import FILTERS, Filter
from topk_assets.selection.order import DUPLICATE
from topk_assets.sources import RowRange, chunks
from topk_assets.text.clean import normalize
from topk_assets.text.columns import Array
from topk_assets.text.split import in_validation
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, VERDICT_NAMES, Rewriter, keep_every_word, meanings
from topk_assets.workers import reused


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
    last_filter: Filter | None = None  # sees the rewritten texts

    @classmethod
    def of(cls, recipe: Recipe, source: SourceSpec) -> Self:
        """One that keeps every word."""
        return cls(
            chunks.reasons(source),
            recipe.cleaning_of(source),
            tuple(filter(None, (for_source(recipe, source) for for_source in FILTERS))),
            recipe.val_frac,
            recipe.clean.deduplicate,
            recipe.batch_size,
        )

    @property
    def settings(self) -> object:
        """All that decides `clean`, and whether copies are dropped, as JSON."""
        filters = [(type(each).__name__, vars(each), [*each.reasons]) for each in self.filters]
        cleaning = asdict(self.cleaning), _ftfy_version() if self.cleaning.repair else None
        return [*self.unread], cleaning, filters, self.val_frac, self.deduplicate

    @property
    def cleaning_reasons(self) -> dict[str, str]:
        return self.unread | {name: why for f in self.filters for name, why in f.reasons.items()}

    @property
    def reasons(self) -> dict[str, str]:
        """Every reason for which a row may be dropped, and what it means."""
        reasons = meanings(self.vocabulary) | self.cleaning_reasons
        if self.last_filter:
            reasons |= self.last_filter.reasons
        if self.deduplicate:
            reasons[DUPLICATE] = "An earlier story has the same final text."
        return reasons

    @property
    def rewriter(self) -> Rewriter | None:
        return _rewriter(self.lexicon, self.vocabulary) if self.lexicon else None

    def clean(self, rows: pa.RecordBatch, held_out: bool | None) -> Documents:
        """`rows` are as `chunks.ROWS`. A `held_out` of None leaves it to each text's hash."""
        texts, codes = normalize(rows["text"], self.cleaning), np.from_dlpack(rows["dropped"])
        documents = Documents(
            np.full(len(rows), KEPT, object),
            in_validation(texts, self.val_frac)
            if held_out is None
            else np.full(len(rows), held_out),
            pa.record_batch({"text": texts}),
        )
        for code, reason in enumerate(self.unread):
            documents = documents.dropping(reason, codes[documents.is_kept] == code)
        for each in self.filters:
            documents = _filtered(documents, each)
        return documents

    def stories(self, rows: RowRange) -> Iterator[Documents]:
        """The rows, cleaned and rewritten, with every column of a story file."""
        keep, first_id = self.rewriter.keep if self.rewriter else keep_every_word, rows.start
        for batch in rows.read(self.batch_size):
            documents = self.clean(batch, rows.held_out)
            verdicts, stories = keep(documents.texts)
            reasons = documents.reasons.copy()
            reasons[documents.is_kept] = VERDICT_NAMES[verdicts]
            stories = stories.append_column(
                "id", pa.array(first_id + np.flatnonzero(reasons == KEPT))
            )
            stories = stories.append_column("status", pa.repeat("ok", len(stories)))
            symbols = self._symbols(documents, reasons)
            documents = Documents(reasons, documents.held_out, stories, symbols)
            yield _filtered(documents, self.last_filter) if self.last_filter else documents
            first_id += len(batch)

    def _symbols(self, cleaned: Documents, reasons: Array) -> dict[int, str]:
        if not (rewriter := self.rewriter) or not (blamed := reasons == "symbol").any():
            return {}
        texts = cleaned.texts.filter(blamed[cleaned.is_kept]).to_pylist()
        found = map(rewriter.rules.stray_symbols, texts)
        return dict(zip(np.flatnonzero(blamed).tolist(), found, strict=True))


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
def _rewriter(lexicon: str, spec: VocabularySpec) -> Rewriter:
    """Kept between shards, so that a worker judges each word once."""
    return Rewriter(Lexicon.model_validate_json(lexicon), spec)
