"""`blocksN`: the stories' tokens, packed into blocks, shuffled and dealt into equal files.

Each file gathers its blocks from the cached token files, so the tokens are never in memory: only
the shuffled order is, at 8 bytes a block.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np
import xxhash

from topk_assets.graph import Build, Check
from topk_assets.progress import track_files
from topk_assets.recipe import Recipe
from topk_assets.selection.leaks import count_leaks
from topk_assets.steps.block_folder import BlockFolderStep
from topk_assets.steps.stories import Stories, rows_in
from topk_assets.steps.tokens import Tokens
from topk_assets.store import Draft
from topk_assets.text.columns import Array
from topk_assets.text.split import SPLITS
from topk_assets.tokens.tokenized import TokenFile, offsets_of

SPLITS_DISJOINT = Check(
    "splits_disjoint",
    "No rewritten text is in both train and validation.",
    ("shared_texts", "validation_stories"),
    lambda facts: facts["shared_texts"] == 0,
    blocking=False,
)
NO_NEAR_COPIES = Check(
    "no_near_copies",
    "No validation story has a near copy in training, which clean.decontaminate would drop.",
    ("validation_with_near_copy", "validation_stories"),
    lambda facts: facts["validation_with_near_copy"] == 0,
    blocking=False,
    advice=(
        "The validation loss will look better than it is. Set `clean.decontaminate: true` "
        "(--decontaminate) to drop the near copies from training."
    ),
)
_ALIKE_PASSAGES = (
    "`clean.decontaminate` compares whole stories, and what is kept of these is more alike than "
    "they are. Raise vocabulary.min_words to keep fewer stock passages."
)


class Blocks(BlockFolderStep):
    version = BlockFolderStep.version + 1  # it also counts near copies

    def __init__(self, recipe: Recipe, tokens: Tokens, seq_len: int) -> None:
        stories, seed = tokens.stories, recipe.blocks.shuffle_seed
        super().__init__(
            recipe, stories.origin, tokens.tokenizer, f"blocks{seq_len}", seq_len, seed
        )
        self.tokens, self.inputs = tokens, [stories, tokens.tokenizer]
        if recipe.vocabulary and recipe.vocabulary.keep != "stories":
            self.shown_unit = "passages"
        leaks = NO_NEAR_COPIES
        if recipe.clean.decontaminate is not None and recipe.vocabulary:
            leaks = replace(leaks, advice=_ALIKE_PASSAGES)
        self.checks = (*BlockFolderStep.checks, SPLITS_DISJOINT, leaks)

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        """Every length has the same stories, so those are compared once."""
        leaks: dict[Stories, int] = {}
        for step in steps:
            draft, stories = step.make(build), step.tokens.stories
            if stories not in leaks:
                train, validation = (stories.files_with_rows(build, split) for split in SPLITS)
                scratch = build.store.scratch()
                leaks[stories] = count_leaks(build.workers, scratch, train, validation)
            draft.facts["validation_with_near_copy"] = leaks[stories]
            yield draft

    def make(self, build: Build) -> Draft:
        totals, model = build.facts(self.tokens.stories), self.tokenizer.read(build)
        files = {split: [*self.tokens.files(build, split).values()] for split in SPLITS}
        draft = self.write(
            build,
            files,
            model,
            shuffle=True,
            layout=f"stories concatenated, {model.end_token} after each story",
            counts={
                s: {"stories_raw": totals[f"read_{s}"], "stories": rows_in(totals)[s]}
                for s in SPLITS
            },
            described={},
        )
        draft.facts["shared_texts"] = _count_shared(build, files["train"], files["validation"])
        return draft

    def corpus_lines(self, build: Build) -> Iterator[str]:
        return self.tokens.stories.summary(build)

    def tidy(self, build: Build) -> None:
        self.tokens.prune_cache(build)


def _count_shared(build: Build, train: Sequence[TokenFile], validation: Sequence[TokenFile]) -> int:
    """Distinct texts in both splits. Different stories can be rewritten into the same text."""
    train, validation = ([file for file in each if file.tokens] for each in (train, validation))
    if not validation:
        return 0
    held_out = np.unique(np.concatenate([*build.workers.map(_hash_documents, validation)]))
    is_shared = np.zeros(len(held_out), np.bool_)
    for mine in track_files(
        build.workers.map(_hash_documents, train), "comparing splits", len(train)
    ):
        nearest = np.searchsorted(held_out, mine) % len(held_out)
        is_shared[nearest[held_out[nearest] == mine]] = True
    return int(is_shared.sum())


def _hash_documents(file: TokenFile) -> Array:
    documents = file.open()
    ids, edges = documents.ids.data, pairwise(offsets_of(documents.lengths).tolist())
    return np.frombuffer(b"".join(xxhash.xxh3_64_digest(ids[a:b]) for a, b in edges), np.uint64)
