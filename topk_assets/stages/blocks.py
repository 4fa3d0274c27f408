"""`blocksN`: the stories as one token stream, cut into blocks, shuffled and dealt into shards.

Workers encode each story shard to a scratch file. Then each block shard gathers its blocks from
those files, so the stream is never in memory: only the shuffled order is, at 8 bytes a block.
"""

import json
import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xxhash

from topk_assets.errors import TopkError
from topk_assets.packing.shards import COLUMN, BlockShard, deal
from topk_assets.packing.stories import read_texts
from topk_assets.packing.stream import TokenStream
from topk_assets.stages.build import Build
from topk_assets.stages.plan import blocks_artifact
from topk_assets.stages.tokenizer import encoder_for
from topk_assets.store import Draft, Manifest, seal
from topk_assets.store.manifest import FileRecord
from topk_assets.text.columns import Texts, slices
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.encode import id_type
from topk_assets.tokenization.files import TokenizerFiles

log = logging.getLogger(__name__)


def build_blocks(build: Build, seq_len: int) -> Manifest:
    build.require("stories")
    manifest = build.ensure(blocks_artifact(seq_len), partial(_compute, build, seq_len))
    if not manifest.facts["validation_blocks"]:
        log.warning(
            f"No validation block: {manifest.facts['validation_tokens']:,} validation tokens do "
            f"not fill {seq_len}. The train blocks are usable. Raise val_frac (--val-frac, now "
            f"{build.recipe.val_frac}) to get some."
        )
    return manifest


def _compute(build: Build, seq_len: int) -> Draft:
    spec, name = build.recipe.blocks, blocks_artifact(seq_len)
    draft = build.store.scratch()
    tokenizer = draft / name / "tokenizer"
    TokenizerFiles.read(build.store.path("tokenizer", "tokenizer")).write(tokenizer)
    if build.recipe.vocabulary:  # so that a model's output can be checked with the blocks alone
        shutil.copy(build.store.path("lexicon", "lexicon.json"), tokenizer)

    streams = {split: _encode_split(build, split, tokenizer) for split in SPLITS}
    cut = partial(deal, seq_len=seq_len)
    shards = {
        "train": cut(streams["train"], "train", num_shards=spec.num_shards, seed=spec.shuffle_seed),
        "validation": cut(streams["validation"], "validation", num_shards=1, seed=None),
    }
    if not shards["train"]:
        tokens = len(streams["train"])
        raise TopkError(
            f"{tokens:,} training tokens make {tokens // seq_len:,} blocks of {seq_len}, too few "
            f"for {spec.num_shards} shards.\n"
            "Lower blocks.num_shards (--num-shards) or blocks.seq_len (--seq-len), or keep more "
            "stories."
        )
    every = [*shards["train"], *shards["validation"]]
    records, highest = {}, 0
    written = build.workers.map(partial(_write_shard, draft / name), every)
    for done, (shard, (record, high)) in enumerate(zip(every, written, strict=True), start=1):
        records[f"{name}/{shard.name}"], highest = record, max(highest, high)
        log.debug("%s: wrote shard %d/%d", name, done, len(every))

    meta = _describe(build, seq_len, streams, shards)
    (draft / name / "meta.json").write_text(json.dumps(meta, indent=2))
    sizes = [pq.read_metadata(draft / name / shard.name).num_rows for shard in shards["train"]]
    facts = {
        **{
            f"{split}_{count}": meta["splits"][split][count]
            for split in SPLITS
            for count in ("stories", "tokens", "blocks", "blocks_dropped")
        },
        "vocab_size": meta["vocab_size"],
        "highest_id": highest,
        "smallest_shard": min(sizes),
        "largest_shard": max(sizes),
        "shared_texts": _count_shared(streams["train"], streams["validation"]),
    }
    for stream in streams.values():
        shutil.rmtree(stream.files[0].parent)
    return seal(draft, facts, known=records)


def _encode_split(build: Build, split: str, tokenizer: Path) -> TokenStream:
    scratch = build.store.scratch()
    tasks = [(file, scratch / f"{file.stem}.ids") for file in build.story_files(split)]
    lengths = tuple(build.workers.map(partial(_encode_file, tokenizer), tasks))
    log.info(f"{split}: encoded {sum(lengths):,} tokens")
    dtype = id_type(build.require("tokenizer").facts["vocab_size"])
    return TokenStream(tuple(ids for _, ids in tasks), lengths, dtype)


def _encode_file(tokenizer: Path, task: tuple[Path, Path]) -> int:
    """Writes the ids, and beside them a hash of each text. Returns the number of ids."""
    stories, ids_path = task
    with ids_path.open("wb") as ids_file, ids_path.with_suffix(".hashes").open("wb") as hashes:

        def hashed(texts: Texts) -> Texts:
            hashes.write(b"".join(map(xxhash.xxh3_64_digest, slices(texts))))
            return texts

        length = 0
        for ids in encoder_for(TokenizerFiles.read(tokenizer)).stream(
            map(hashed, read_texts(stories))
        ):
            ids_file.write(ids.data)
            length += len(ids)
    return length


def _count_shared(train: TokenStream, validation: TokenStream) -> int:
    """Distinct texts in both splits. Different stories can be rewritten into the same text."""

    def hashes(ids_path: Path) -> Any:
        return np.fromfile(ids_path.with_suffix(".hashes"), np.uint64)

    held_out = np.unique(np.concatenate([hashes(file) for file in validation.files]))
    is_shared = np.zeros(len(held_out), np.bool_)
    for mine in map(hashes, train.files if len(held_out) else ()):
        nearest = np.searchsorted(held_out, mine) % len(held_out)
        is_shared[nearest[held_out[nearest] == mine]] = True
    return int(is_shared.sum())


def _write_shard(folder: Path, shard: BlockShard) -> tuple[FileRecord, int]:
    highest = shard.write(folder)
    return FileRecord.of(folder / shard.name), highest


def _describe(
    build: Build,
    seq_len: int,
    streams: dict[str, TokenStream],
    shards: dict[str, list[BlockShard]],
) -> dict[str, Any]:
    """`meta.json`. Publishing replaces the four "local" fields with repos and commits."""
    recipe, stories = build.recipe, build.require("stories").facts
    vocabulary, tokenizer = recipe.vocabulary, build.require("tokenizer").facts
    splits = {}
    for split in SPLITS:
        blocks = sum(len(shard.numbers) for shard in shards[split])
        splits[split] = {
            "stories_raw": stories[f"read_{split}"],
            "stories": stories[f"kept_{split}"],
            "tokens": len(streams[split]),
            "blocks": blocks,
            "blocks_dropped": len(streams[split]) // seq_len - blocks,
            "num_shards": len(shards[split]),
            "blocks_per_shard": blocks // max(len(shards[split]), 1),
            "files": [shard.name for shard in shards[split]],
        }
    return {
        "format": "packed-blocks-v1",
        "seq_len": seq_len,
        "column": COLUMN,
        "dtype": streams["train"].dtype.name,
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
        "shuffle_seed": recipe.blocks.shuffle_seed,
        "layout": f"stories concatenated, {tokenizer['eos_token']} after each story, "
        "cut into seq_len blocks",
        "splits": splits,
        "k": vocabulary and vocabulary.k,
        "source": recipe.source_label,
        "source_revision": build.plan.revision,
    }
