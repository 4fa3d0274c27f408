"""`blocks512`, or any other length: the kept stories as shuffled blocks of tokens.

1. Each story is encoded, with an end token after it. The ids are cached for every length.
2. A packer cuts them into blocks of `seq_len`, as `blocks.packing` says.
3. The train blocks are shuffled and dealt into files of equal size. Validation stays in order.

    blocks512/train-*.parquet, validation-*.parquet, meta.json, tokenizer/

Each file gathers its blocks from the cached ids, so only the shuffled order is in memory, at
8 bytes a block. `block_folder.py` has the checks and the summary, which `languages.py` shares.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from topk_assets.assets.block_folder import EQUAL_SHARDS, IDS_IN_RANGE, BlockFolderStep
from topk_assets.assets.leaks import LEAK_FIGURES
from topk_assets.assets.stories import rows_in
from topk_assets.assets.tokenizer import Tokens
from topk_assets.engine.graph import Build
from topk_assets.engine.manifest import Draft, FileRecord, seal
from topk_assets.engine.progress import track
from topk_assets.engine.story_files import SPLITS
from topk_assets.recipe import Recipe
from topk_assets.tokens.blocks import (
    COLUMN,
    FORMAT,
    PADDED_FORMAT,
    BlockFile,
    deal_train,
    deal_validation,
    describe,
)
from topk_assets.tokens.encode import id_type
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.packers import PACKERS
from topk_assets.tokens.tokenized import TokenFile
from topk_assets.tokens.tokenizer import Tokenizer

_FACTS = ("stories", "sentences", "tokens", "blocks", "blocks_dropped", "blocks_left_out", "fill")


class Blocks(BlockFolderStep):
    version = BlockFolderStep.version + 1  # it also reports leaks

    def __init__(self, recipe: Recipe, tokens: Tokens, seq_len: int) -> None:
        stories, tokenizer = tokens.stories, tokens.tokenizer
        name, seed = f"blocks{seq_len}", recipe.blocks.shuffle_seed
        super().__init__(recipe, stories.all_sources, tokenizer, name, seq_len, seed)
        self.tokens = tokens
        self.inputs = [stories, tokenizer]
        self.checks = (EQUAL_SHARDS, IDS_IN_RANGE, *stories.leak_checks)
        if recipe.vocabulary and recipe.vocabulary.keep != "stories":
            self.shown_unit = "passages"

    def make(self, build: Build) -> Draft:
        stories, model = self.tokens.stories, self.tokenizer.read(build)
        totals = build.facts(stories)
        draft = write_blocks(
            build,
            self,
            {split: list(self.tokens.files(build, split).values()) for split in SPLITS},
            model,
            shuffle=True,
            layout=f"stories concatenated, {model.end_token} after each story",
            counts={
                split: {"stories_raw": totals[f"read_{split}"], "stories": rows}
                for split, rows in rows_in(totals).items()
            },
            described={},
        )
        leaks = build.facts(stories.validation(build))
        draft.facts.update({name: leaks[name] for name in LEAK_FIGURES})
        return draft

    def corpus_lines(self, build: Build) -> Iterator[str]:
        return self.tokens.stories.summary(build)


def write_blocks(
    build: Build,
    step: BlockFolderStep,
    files: Mapping[str, Sequence[TokenFile]],
    model: TokenizerFiles,
    *,
    shuffle: bool,
    layout: str,
    counts: Mapping[str, dict[str, int]],
    described: Mapping[str, Any],
) -> Draft:
    """`layout` says how the documents stand in `files`. The last two go into meta.json."""
    draft = build.store.scratch()
    folder = draft / step.name
    folder.mkdir()
    model.write(folder / "tokenizer")
    tokenizer = build.facts(step.tokenizer)
    vocab_size = described.get("vocab_size", tokenizer["vocab_size"])
    dtype = id_type(vocab_size)
    pad_id = Tokenizer(folder / "tokenizer").pad_id if step.is_padded else None

    # Plan which blocks go into which file. No token is read yet.
    planned: list[BlockFile] = []
    splits = {}
    for split in SPLITS:
        packer = PACKERS[step.recipe.blocks.packing](files[split], step.seq_len)
        tokens = sum(file.tokens for file in files[split])
        if split == "train":
            most = step.most_blocks(build)
            dealt = deal_train(
                packer,
                num_shards=step.recipe.num_shards,
                seed=step.seed if shuffle else None,
                most=most,
                subject=f"In {step.name}, {tokens:,} training tokens",
            )
        else:
            dealt, most = deal_validation(packer), None
        for name, numbers in dealt.items():
            planned.append(BlockFile(name, packer, step.seq_len, dtype, numbers, pad_id))
        splits[split] = counts[split] | {"tokens": tokens}
        splits[split] |= describe(packer, dealt, step.seq_len, most)

    results = build.workers.map(partial(_write_file, folder), planned)
    results = track(results, f"writing {step.name}", (len(f.numbers) for f in planned), "blocks")
    records, highest_id = {}, 0
    for file, (record, highest) in zip(planned, results, strict=True):
        records[f"{step.name}/{file.name}"] = record
        highest_id = max(highest_id, highest)

    meta = {"format": FORMAT, "seq_len": step.seq_len, "column": COLUMN, "dtype": dtype.name}
    meta |= {"vocab_size": vocab_size, "shuffle_seed": step.seed}
    meta |= dict.fromkeys(("eos_token_id", "bos_token_id"), tokenizer["eos_token_id"])
    if step.is_padded:
        meta |= {"format": PADDED_FORMAT, "pad_token_id": pad_id}
    meta |= {"layout": f"{layout}, {packer.layout}", **described, "splits": splits}
    (folder / "meta.json").write_text(json.dumps(meta))

    # The checks judge these, so the sizes are read back from the files.
    sizes = [pq.read_metadata(path).num_rows for path in folder.glob("train-*")]
    facts = {f"{s}_{n}": splits[s][n] for s in SPLITS for n in _FACTS if n in splits[s]} | {
        "vocab_size": vocab_size,
        "highest_id": highest_id,
        "smallest_shard": min(sizes),
        "largest_shard": max(sizes),
    }
    return seal(draft, facts, known=records)


def _write_file(folder: Path, file: BlockFile) -> tuple[FileRecord, int]:
    """Also returns the file's highest id."""
    highest = file.write(folder)
    return FileRecord.of(folder / file.name), highest
