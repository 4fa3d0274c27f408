"""What a worker does with a range of rows: clean, rewrite, and write the stories that stay."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from topk_assets.packing.stories import SCHEMA, StoryWriter, read_texts
from topk_assets.recipe import SourceSpec, VocabularySpec
from topk_assets.sources import DocumentReader, RowRange
from topk_assets.stages.build import Build
from topk_assets.text.columns import Array, matches
from topk_assets.text.split import SPLITS
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter, keep_every_word
from topk_assets.workers import reused

DUPLICATE, TOO_MANY_PLACEHOLDERS = "duplicate", "too_many_placeholders"
HELD_OUT = "held_out"
KEPT_SCHEMA = SCHEMA.append(pa.field(HELD_OUT, pa.bool_()))


@dataclass(frozen=True)
class Judged:
    verdicts: Array  # for each row, an index into `Rewriting.verdicts`; 0 is kept
    held_out: Array  # for each row
    stories: pa.RecordBatch  # the kept rows, as KEPT_SCHEMA


@dataclass(frozen=True)
class Rewriting:
    reader: DocumentReader
    batch_size: int
    deduplicate: bool
    vocabulary: VocabularySpec | None = None
    lexicon: str | None = None  # as JSON
    unusable: str | None = None  # a pattern of the placeholders that the tokenizer lacks

    @classmethod
    def of(cls, build: Build, source: SourceSpec, *, rewrite: bool = True) -> Self:
        recipe = build.recipe
        reading = DocumentReader.of(recipe, source), recipe.batch_size, recipe.clean.deduplicate
        if not (rewrite and recipe.vocabulary):
            return cls(*reading)
        build.require("lexicon")
        lexicon = build.store.path("lexicon", "lexicon.json").read_text()
        return cls(*reading, recipe.vocabulary, lexicon, beyond(build.plan.inputs.placeholders))

    @property
    def verdicts(self) -> tuple[str, ...]:
        later = [TOO_MANY_PLACEHOLDERS] * bool(self.unusable) + [DUPLICATE] * self.deduplicate
        return (*VERDICTS, *self.reader.reasons, *later)

    @property
    def rewriter(self) -> Rewriter | None:
        return _rewriter(self.lexicon, self.vocabulary) if self.lexicon else None

    def judge(self, rows: RowRange) -> Iterator[Judged]:
        keep, first_id = self.rewriter.keep if self.rewriter else keep_every_word, rows.start
        for documents in self.reader.read(rows, self.batch_size):
            verdicts = documents.dropped + len(VERDICTS)
            verdicts[documents.dropped < 0], stories = keep(documents.texts)
            if self.unusable:
                is_unusable = matches(stories["text"], self.unusable)
                reason = self.verdicts.index(TOO_MANY_PLACEHOLDERS)
                verdicts[np.flatnonzero(verdicts == 0)[is_unusable]] = reason
                stories = stories.filter(~is_unusable)
            kept = np.flatnonzero(verdicts == 0)
            stories = stories.append_column("id", pa.array(first_id + kept))
            stories = stories.append_column("status", pa.repeat("ok", len(kept)))
            stories = stories.append_column(HELD_OUT, pa.array(documents.held_out[kept]))
            yield Judged(
                verdicts, documents.held_out, stories.select(KEPT_SCHEMA.names).cast(KEPT_SCHEMA)
            )
            first_id += len(verdicts)

    def tally(
        self, verdicts: Sequence[int] | Array = (), held_out: Sequence[bool] | Array = ()
    ) -> Counter[str]:
        """Every count, zeros included. Add them up with `update`, which keeps the zeros."""
        by_verdict = np.bincount(np.asarray(verdicts, int), minlength=len(self.verdicts)).tolist()
        counts = Counter(read=len(verdicts), kept=by_verdict[0])
        for number, split in enumerate(SPLITS):
            mine = np.asarray(verdicts)[np.asarray(held_out, bool) == number]
            counts[f"read_{split}"], counts[f"kept_{split}"] = len(mine), int((mine == 0).sum())
        counts.update(
            {f"dropped_{why}": n for why, n in zip(self.verdicts[1:], by_verdict[1:], strict=True)}
        )
        return counts

    def write(self, folder: Path, key: str, batches: Iterable[pa.RecordBatch]) -> dict[str, int]:
        """Write one shard's two files. Returns the figures of the vocabulary check."""
        files = [folder / f"data/{split}-{key}.parquet" for split in SPLITS]
        with StoryWriter(files[0]) as train, StoryWriter(files[1]) as validation:
            for stories in batches:
                held_out = np.asarray(stories[HELD_OUT])
                train.write(stories.filter(~held_out))
                validation.write(stories.filter(held_out))
        if not (rewriter := self.rewriter):
            return {}
        # Read back from disk, so that the asset check does not rest on the code that it checks.
        stored = [next(read_texts(file), None) for file in files]
        inside = [rewriter.inside_vocabulary(texts) for texts in stored if texts is not None]
        outside = sum(int((~each).sum()) for each in inside)
        return {"checked": sum(map(len, inside)), "outside_vocabulary": outside}


def beyond(reserved: Mapping[str, int] | None) -> str | None:
    """A pattern of the first placeholders that a tokenizer with this many of each kind lacks."""
    return "|".join(f"<{kind}_{n + 1}>" for kind, n in reserved.items()) if reserved else None


@reused
def _rewriter(lexicon: str, spec: VocabularySpec) -> Rewriter:
    """Kept between shards, so that a worker judges each word once."""
    return Rewriter(Lexicon.model_validate_json(lexicon), spec)
