"""`stories`: each range of one source's rows is cleaned and rewritten into two Parquet files."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.sources import RowRange
from topk_assets.stages.artifacts import shard_artifact
from topk_assets.stages.build import Build
from topk_assets.stages.candidates import Chosen, park, seen_in
from topk_assets.stages.rewriting import Rewriting
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.columns import as_texts
from topk_assets.text.repair import repair
from topk_assets.text.split import in_validation
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import Rewriter
from topk_assets.workers import Workers

log = logging.getLogger(__name__)

_MOST_PARKED = 128  # shards


@dataclass(frozen=True)
class _Shard:
    key: str
    rows: RowRange
    folder: Path
    deduplicated: tuple[Chosen, Counter[str]] | None = None


def build_stories(build: Build, keys: Sequence[str]) -> dict[str, Manifest]:
    """Each shard is committed as it ends, so a run that dies keeps the finished ones."""
    rewriting, every = Rewriting.of(build, build.recipe.source[0]), [*build.plan.shards]
    needed = every[: max(map(every.index, keys)) + 1] if rewriting.deduplicate else keys
    lacking = [key for key in needed if not build.current(shard_artifact(key))]
    if rewriting.deduplicate:
        groups = _deduplicated(build, rewriting, lacking)
    else:
        groups = iter(
            [[_Shard(key, build.plan.shards[key], build.store.scratch()) for key in lacking]]
        )
    done = 0
    for shards in groups:
        drafts = build.workers.map(partial(_write_shard, rewriting), shards)
        for shard, draft in zip(shards, drafts, strict=True):
            build.commit(shard_artifact(shard.key), draft)
            done, kept, read = done + 1, draft.facts["kept"], draft.facts["read"]
            log.info(f"stories {done}/{len(lacking)}: shard {shard.key} kept {kept:,} of {read:,}")
    return {key: build.require(shard_artifact(key)) for key in keys}


def warm_up(workers: Workers, recipe: Recipe, shards: int) -> None:
    """Let the workers start and load their kernels while Dagster sets up the run."""
    workers.warm_up(partial(_load_kernels, recipe.vocabulary), shards)


def _load_kernels(spec: VocabularySpec | None) -> None:
    texts = repair(as_texts(["A story."]))
    in_validation(texts, 0)
    if spec:
        nothing = Lexicon(name="", lemmas=(), forms=frozenset(), names=frozenset())
        Rewriter(nothing, spec).rewrite(texts)


def _deduplicated(build: Build, rewriting: Rewriting, keys: list[str]) -> Iterator[list[_Shard]]:
    """A run of consecutive shards at a time. Their parked stories go when the next is asked for."""
    every, passed, seen = [*build.plan.shards], 0, None
    runs = groupby(enumerate(keys), lambda pair: (int(pair[1]) - pair[0], pair[0] // _MOST_PARKED))
    for run in ([key for _, key in pairs] for _, pairs in runs):
        seen = seen_in(build, [*map(shard_artifact, every[passed : int(run[0])])], seen)
        passed, scratch, shards = int(run[-1]) + 1, build.store.scratch(), []
        tasks = [(build.plan.shards[key], scratch / key) for key in run]
        for key, parked in zip(
            run, build.workers.map(partial(park, rewriting, None), tasks), strict=True
        ):
            candidates = parked.without_copies(seen, rewriting)
            counts = rewriting.tally(candidates.verdicts, candidates.held_out)
            chosen = candidates.choose(counts["read"], seen), counts
            shards.append(_Shard(key, build.plan.shards[key], build.store.scratch(), chosen))
        yield shards
        shutil.rmtree(scratch)


def _write_shard(rewriting: Rewriting, shard: _Shard) -> Draft:
    chosen, counts = shard.deduplicated or (None, rewriting.tally())

    def judged_now() -> Iterator[pa.RecordBatch]:
        for judged in rewriting.judge(shard.rows):
            counts.update(rewriting.tally(judged.verdicts, judged.held_out))
            yield judged.stories

    checked = rewriting.write(shard.folder, shard.key, chosen.read() if chosen else judged_now())
    return seal(shard.folder, {**counts, **checked})
