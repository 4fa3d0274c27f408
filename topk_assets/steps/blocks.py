"""`blocksN`: the stories' tokens, packed into blocks, shuffled and dealt into equal files.

Each file gathers its blocks from the cached token files, so the tokens are never in memory: only
the shuffled order is, at 8 bytes a block.
"""

from collections.abc import Iterator

from topk_assets.graph import Build
from topk_assets.recipe import Recipe
from topk_assets.steps.block_folder import BlockFolderStep
from topk_assets.steps.stories import rows_in
from topk_assets.steps.tokens import Tokens
from topk_assets.steps.validation import LEAK_FIGURES
from topk_assets.store import Draft
from topk_assets.text.split import SPLITS


class Blocks(BlockFolderStep):
    version = BlockFolderStep.version + 1  # it also reports leaks

    def __init__(self, recipe: Recipe, tokens: Tokens, seq_len: int) -> None:
        stories, seed = tokens.stories, recipe.blocks.shuffle_seed
        super().__init__(
            recipe, stories.origin, tokens.tokenizer, f"blocks{seq_len}", seq_len, seed
        )
        self.tokens, self.inputs = tokens, [stories, tokens.tokenizer]
        if recipe.vocabulary and recipe.vocabulary.keep != "stories":
            self.shown_unit = "passages"
        self.checks = (*BlockFolderStep.checks, *stories.leak_checks)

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
        leaks = build.facts(self.tokens.stories.validation(build))
        draft.facts.update({name: leaks[name] for name in LEAK_FIGURES})
        return draft

    def corpus_lines(self, build: Build) -> Iterator[str]:
        return self.tokens.stories.summary(build)

    def tidy(self, build: Build) -> None:
        self.tokens.prune_cache(build)
