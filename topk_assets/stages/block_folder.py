"""A `packed-blocks-v1` folder, from one token stream for each split."""

import json
import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from topk_assets.errors import TopkError
from topk_assets.packing.shards import COLUMN, BlockShard, deal
from topk_assets.packing.stream import TokenStream
from topk_assets.stages.build import Build
from topk_assets.stages.summary import k_of
from topk_assets.store import Draft, Manifest, seal
from topk_assets.store.manifest import FileRecord
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.files import TokenizerFiles

log = logging.getLogger(__name__)

_FACTS = ("stories", "sentences", "tokens", "blocks", "blocks_dropped")


def write_block_folder(
    build: Build,
    name: str,
    seq_len: int,
    streams: dict[str, TokenStream],
    tokenizer: TokenizerFiles,
    *,
    seed: int | None,
    counts: dict[str, dict[str, int]],
    described: dict[str, Any],
) -> Draft:
    """`seed` shuffles the train blocks. `counts`, by split, and `described` go into meta.json."""
    draft, num_shards = build.store.scratch(), build.recipe.num_shards
    tokenizer.write(draft / name / "tokenizer")
    if build.recipe.vocabulary:  # so that a model's output can be checked with the blocks alone
        shutil.copy(build.store.path("lexicon", "lexicon.json"), draft / name / "tokenizer")
    cut = partial(deal, seq_len=seq_len)
    shards = {
        "train": cut(streams["train"], "train", num_shards=num_shards, seed=seed),
        "validation": cut(streams["validation"], "validation", num_shards=1, seed=None),
    }
    if not shards["train"]:
        tokens = len(streams["train"])
        raise TopkError(
            f"{tokens:,} training tokens make {tokens // seq_len:,} blocks of {seq_len}, too few "
            f"for {num_shards} shards.\n"
            "Lower blocks.num_shards (--num-shards) or blocks.seq_len (--seq-len), or keep more "
            "stories."
        )
    every = [*shards["train"], *shards["validation"]]
    records, highest = {}, 0
    written = build.workers.map(partial(_write_shard, draft / name), every)
    for done, (shard, (record, high)) in enumerate(zip(every, written, strict=True), start=1):
        records[f"{name}/{shard.name}"], highest = record, max(highest, high)
        log.debug("%s: wrote shard %d/%d", name, done, len(every))

    splits = {
        split: counts[split] | _count(streams[split], shards[split], seq_len) for split in SPLITS
    }
    meta = _describe(build, seq_len, streams["train"]) | described | {"splits": splits}
    (draft / name / "meta.json").write_text(json.dumps(meta, indent=2))
    sizes = [pq.read_metadata(draft / name / shard.name).num_rows for shard in shards["train"]]
    facts = {
        **{
            f"{s}_{count}": splits[s][count]
            for s in SPLITS
            for count in _FACTS
            if count in splits[s]
        },
        "vocab_size": meta["vocab_size"],
        "highest_id": highest,
        "smallest_shard": min(sizes),
        "largest_shard": max(sizes),
    }
    return seal(draft, facts, known=records)


def warn_without_validation(build: Build, blocks: Manifest, seq_len: int) -> None:
    if not blocks.facts["validation_blocks"]:
        fix = f"Raise val_frac (--val-frac, now {build.recipe.val_frac})"
        has_own = build.recipe.reads_ids or build.recipe.source[0].has_own_validation
        log.warning(
            f"No validation block: {blocks.facts['validation_tokens']:,} validation tokens do not "
            f"fill {seq_len}. The train blocks are usable. "
            f"{'Hold out more rows or files' if has_own else fix} to get some."
        )


def _write_shard(folder: Path, shard: BlockShard) -> tuple[FileRecord, int]:
    highest = shard.write(folder)
    return FileRecord.of(folder / shard.name), highest


def _count(stream: TokenStream, shards: list[BlockShard], seq_len: int) -> dict[str, Any]:
    blocks = sum(len(shard.numbers) for shard in shards)
    return {
        "tokens": len(stream),
        "blocks": blocks,
        "blocks_dropped": len(stream) // seq_len - blocks,
        "num_shards": len(shards),
        "blocks_per_shard": blocks // max(len(shards), 1),
        "files": [shard.name for shard in shards],
    }


def _describe(build: Build, seq_len: int, stream: TokenStream) -> dict[str, Any]:
    """Publishing replaces the four "local" fields with repos and commits."""
    recipe, tokenizer = build.recipe, build.require("tokenizer").facts
    vocabulary = recipe.vocabulary
    return {
        "format": "packed-blocks-v1",
        "seq_len": seq_len,
        "column": COLUMN,
        "dtype": stream.dtype.name,
        "dataset": f"local/{recipe.name}",
        "dataset_revision": "local",
        "tokenizer": f"local/{recipe.name}-tokenizer",
        "tokenizer_revision": "local",
        "text_column": "text",
        "filter": {"status_ok_only": True, "max_unk": vocabulary and vocabulary.unk_cap},
        "max_stories": None,
        "vocab_size": tokenizer["vocab_size"],
        "eos_token_id": tokenizer["eos_token_id"],
        "bos_token_id": tokenizer["eos_token_id"],
        "k": k_of(build),
        "source": recipe.source_label,
        "source_revision": build.plan.revision,
    }
