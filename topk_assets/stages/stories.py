"""`stories`: each range of source rows is repaired, split and rewritten into two Parquet files."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from topk_assets.packing.stories import StoryWriter, read_texts
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.sources import RowRange
from topk_assets.stages.build import Build
from topk_assets.stages.plan import shard_artifact
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.columns import as_texts
from topk_assets.text.repair import repair, strip
from topk_assets.text.split import in_validation
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter, keep_every_word
from topk_assets.workers import Workers, reused

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Shard:
    key: str
    rows: RowRange
    recipe: Recipe
    lexicon: str | None  # as JSON
    folder: Path


def build_stories(build: Build, keys: Sequence[str]) -> dict[str, Manifest]:
    """Each shard is committed as it ends, so a run that dies keeps the finished ones."""
    lexicon = None
    if build.recipe.vocabulary:
        build.require("lexicon")
        lexicon = build.store.path("lexicon", "lexicon.json").read_text()
    shards = [
        _Shard(key, build.plan.shards[key], build.recipe, lexicon, build.store.scratch())
        for key in keys
        if not build.current(shard_artifact(key))
    ]
    drafts = build.workers.map(_rewrite_shard, shards)
    for done, (shard, draft) in enumerate(zip(shards, drafts, strict=True), start=1):
        build.commit(shard_artifact(shard.key), draft)
        kept, read = draft.facts["kept"], draft.facts["read"]
        log.info(f"stories {done}/{len(shards)}: shard {shard.key} kept {kept:,} of {read:,}")
    return {key: build.require(shard_artifact(key)) for key in keys}


def warm_up(workers: Workers, recipe: Recipe, shards: int) -> None:
    """Let the workers start and load their kernels while Dagster sets up the run."""
    workers.warm_up(partial(_load_kernels, recipe.vocabulary), shards)


def _load_kernels(spec: VocabularySpec | None) -> None:
    texts = repair(as_texts(["A story."]))
    in_validation(texts, 0)
    if spec:
        Rewriter(Lexicon(name="", lemmas=(), forms=frozenset(), names=frozenset()), spec).rewrite(
            texts
        )


@reused
def _rewriter(lexicon: str, spec: VocabularySpec) -> Rewriter:
    """Kept between shards, so that a worker judges each word once."""
    return Rewriter(Lexicon.model_validate_json(lexicon), spec)


def _rewrite_shard(shard: _Shard) -> Draft:
    recipe, first_id = shard.recipe, shard.rows.start
    rewriter = _rewriter(shard.lexicon, recipe.vocabulary) if shard.lexicon else None
    train_file = shard.folder / f"data/train-{shard.key}.parquet"
    validation_file = shard.folder / f"data/validation-{shard.key}.parquet"
    counts: Counter[str] = Counter()
    verdicts = np.zeros(len(VERDICTS), np.int64)
    with StoryWriter(train_file) as train, StoryWriter(validation_file) as validation:
        for raw in shard.rows.read(recipe.batch_size):
            originals = strip(repair(raw))
            held_out = in_validation(originals, recipe.val_frac)
            verdict, stories = rewriter.keep(originals) if rewriter else keep_every_word(originals)
            kept = np.flatnonzero(verdict == 0)
            stories = stories.append_column("id", pa.array(first_id + kept))
            stories = stories.append_column("status", pa.repeat("ok", len(kept)))
            for split, writer, mine in (
                ("train", train, ~held_out),
                ("validation", validation, held_out),
            ):
                writer.write(stories.filter(mine[kept]))
                counts[f"read_{split}"] += int(mine.sum())
                counts[f"kept_{split}"] += int(mine[kept].sum())
            verdicts += np.bincount(verdict, minlength=len(VERDICTS))
            first_id += len(raw)

    facts = {
        "read": int(verdicts.sum()),
        "kept": int(verdicts[0]),
        **counts,
        **{f"dropped_{why}": int(n) for why, n in zip(VERDICTS[1:], verdicts[1:], strict=True)},
    }
    if rewriter:
        # Read back from disk, so that the asset check does not rest on the code that it checks.
        stored = [next(read_texts(file), None) for file in (train_file, validation_file)]
        inside = [rewriter.inside_vocabulary(texts) for texts in stored if texts is not None]
        facts["checked"] = sum(map(len, inside))
        facts["outside_vocabulary"] = sum(int((~each).sum()) for each in inside)
    return seal(shard.folder, facts)
