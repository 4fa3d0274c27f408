"""`blocksN`: the stories as one token stream, cut into blocks, shuffled and dealt into shards.

Workers encode each story shard to a scratch file. Then each block shard gathers its blocks from
those files, so the stream is never in memory: only the shuffled order is, at 8 bytes a block.
"""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from topk_assets.packing.stories import read_texts
from topk_assets.packing.stream import TokenStream
from topk_assets.stages.artifacts import blocks_artifact
from topk_assets.stages.block_folder import warn_without_validation, write_block_folder
from topk_assets.stages.build import Build
from topk_assets.stages.tokenizer import encoder_for
from topk_assets.store import Draft, Manifest
from topk_assets.text.columns import Texts, slices
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.encode import id_type
from topk_assets.tokenization.files import TokenizerFiles

log = logging.getLogger(__name__)


def build_blocks(build: Build, seq_len: int) -> Manifest:
    manifest = build.ensure(blocks_artifact(seq_len), partial(_compute, build, seq_len))
    warn_without_validation(build, manifest, seq_len)
    return manifest


def _compute(build: Build, seq_len: int) -> Draft:
    stories, seed = build.require("stories").facts, build.recipe.blocks.shuffle_seed
    tokenizer = TokenizerFiles.read(folder := build.store.path("tokenizer", "tokenizer"))
    streams = {split: _encode_split(build, split, folder) for split in SPLITS}
    counts = {
        s: {"stories_raw": stories[f"read_{s}"], "stories": stories[f"kept_{s}"]} for s in SPLITS
    }
    layout = (
        f"stories concatenated, {tokenizer.end_token} after each story, cut into seq_len blocks"
    )
    draft = write_block_folder(
        build,
        blocks_artifact(seq_len),
        seq_len,
        streams,
        tokenizer,
        seed=seed,
        counts=counts,
        described={"shuffle_seed": seed, "layout": layout},
    )
    draft.facts["shared_texts"] = _count_shared(streams["train"], streams["validation"])
    for stream in streams.values():
        shutil.rmtree(stream.files[0].parent)
    return draft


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
