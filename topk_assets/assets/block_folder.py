"""What the blocks of stories and of sentences share: their checks, labels, warnings and summary."""

import json
import shlex
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from topk_assets.assets.recipe_inputs import AllSources
from topk_assets.assets.source import SourceStep
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.errors import install_command
from topk_assets.engine.graph import Build, Check, Markdown, Metadata, Role, Step
from topk_assets.engine.story_files import SPLITS
from topk_assets.models import has_extra
from topk_assets.recipe import SAMPLE_FOLDER, Recipe
from topk_assets.report.show import wrapped
from topk_assets.tokens.blocks import COLUMN, LENGTH, MOST_LOST
from topk_assets.tokens.files import JSON_FILE, TokenizerFiles
from topk_assets.tokens.packers import PACKERS
from topk_assets.tokens.tokenized import ENCODING_VERSION

_CHARACTERS_SHOWN = 4800
_FEW_VALIDATION_BLOCKS = 8
_LEAST_FILL = 0.9

EQUAL_SHARDS = Check(
    "equal_shards",
    "Every train shard holds the same number of blocks.",
    ("smallest_shard", "largest_shard"),
    lambda facts: facts["smallest_shard"] == facts["largest_shard"],
)
IDS_IN_RANGE = Check(
    "ids_in_range",
    "Every id is below the tokenizer's vocabulary size.",
    ("highest_id", "vocab_size"),
    lambda facts: facts["highest_id"] < facts["vocab_size"],
)


class BlockFolderStep(Step):
    version = 1
    kinds = ("python", "parquet")
    checks: Sequence[Check] = (EQUAL_SHARDS, IDS_IN_RANGE)
    role = Role.PRODUCT
    stays_unlisted = True
    unit = "stories"  # what its documents are
    shown_unit = ""  # in the summary, if that differs from the stored name

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        tokenizer: TokenizerStep,
        name: str,
        seq_len: int,
        seed: int,
    ) -> None:
        packing = recipe.blocks.packing
        self.recipe, self.all_sources, self.tokenizer = recipe, all_sources, tokenizer
        self.name, self.seq_len, self.seed = name, seq_len, seed
        self.settings = ENCODING_VERSION, recipe.num_shards, packing, seed
        self.description = (
            f"Start here: this builds all it needs. Shuffled blocks of {seq_len} tokens."
        )
        self.columns = [(COLUMN, f"fixed_size_list[{seq_len}]", "The token ids of one block")]
        self.is_padded = hasattr(PACKERS[packing], "lengths")
        if self.is_padded:
            self.columns = [*self.columns, (LENGTH, "uint32", "Its tokens before the padding")]

    def most_blocks(self, build: Build) -> int | None:
        """A number of train blocks to keep, rounded down to equal shards. None keeps them all.

        What decides it must be in the step's fingerprint.
        """
        return None

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        """Publishing replaces the four "local" fields with repos and commits."""
        recipe, lexicon = self.recipe, self.tokenizer.lexicon
        meta = json.loads((folder / self.name / "meta.json").read_bytes()) | {
            "dataset": f"local/{recipe.name}",
            "dataset_revision": "local",
            "tokenizer": f"local/{recipe.name}-tokenizer",
            "tokenizer_revision": "local",
            "text_column": "text",
            "filter": {"status_ok_only": True, "max_unk": lexicon and lexicon.spec.unk_cap},
            "max_stories": None,
            "k": lexicon and lexicon.k(build),
            "source": recipe.source_label,
            "source_revision": self.all_sources.revision(build),
        }
        labels = {"meta.json": json.dumps(meta, indent=2).encode()}
        return {
            f"{self.name}/{file}": content
            for file, content in (labels | self.tokenizer.labels(build, folder)).items()
        }

    def warnings(self, build: Build) -> Iterator[str]:
        facts, fix = build.facts(self), how_to_hold_out_more(build, self.all_sources.sources[0])
        blocks = facts["validation_blocks"]
        if blocks < _FEW_VALIDATION_BLOCKS:
            found = f"Only {blocks} validation block(s)" if blocks else "No validation block"
            yield (
                f"{found} in {self.name}: {facts['validation_tokens']:,} tokens are too few to "
                f"compare models on. The train blocks are usable. {fix} to get more."
            )
        yield from self.warnings_about_training(build)

    def warnings_about_training(self, build: Build) -> Iterator[str]:
        facts, recipe = build.facts(self), self.recipe
        lost = facts["train_blocks_dropped"]
        share = lost / (lost + facts["train_blocks"])
        if share > MOST_LOST:
            yield (
                f"{self.name} leaves out {lost:,} train block(s), or {share:.1%}, to make "
                f"{recipe.num_shards} equal shards. Leave out blocks.num_shards (--num-shards)."
            )
        if self.is_padded and facts["train_fill"] < _LEAST_FILL:
            fewer = ", or leave out blocks.num_shards (--num-shards)" if recipe.num_shards else ""
            yield (
                f"{1 - facts['train_fill']:.0%} of the train blocks of {self.name} is padding. "
                f"Set blocks.seq_len (--seq-len) so that several stories fill a block{fewer}."
            )

    def corpus_lines(self, build: Build) -> Iterator[str]:
        yield self.all_sources.summary(build)

    def summary(self, build: Build) -> Iterator[str]:
        facts = build.facts(self)
        yield f"{self.recipe.name}: {self.name} {build.outcome(self)}"
        yield from self.corpus_lines(build)
        yield f"  tokenizer   {facts['vocab_size']:,} tokens"
        units = {self.unit: self.shown_unit or self.unit, "tokens": "tokens", "blocks": "blocks"}
        for split in SPLITS:
            counts = (f"{facts[f'{split}_{unit}']:,} {shown}" for unit, shown in units.items())
            fill = facts.get(f"{split}_fill")
            yield f"  {split:<11} {', '.join(counts)}" + (f", {fill:.1%} full" if fill else "")
        yield f"  blocks in   {build.store_of(self).root / self.name}"
        if self.recipe.is_sample:
            yield "This is the packaged sample of model-written stories. For the full corpus,"
            yield "run `topk init`, then the same command."
        yield self.how_to_train(build)

    def how_to_train(self, build: Build) -> str:
        data, out = build.store_of(self).root / self.name, f"runs/{self.recipe.name}-{self.name}"
        words = [Path(sysconfig.get_path("scripts"), "topk"), "train", data, "--out", out]
        if not build.path(self, f"{self.name}/tokenizer/{JSON_FILE}").exists():
            words = [sys.executable, _example_script(), "--data", data, "--output_dir", out]
        first = "" if has_extra() else f"{install_command('models')} && "
        return f"To train a tiny model: {first}{shlex.join(map(str, words))}"

    def metadata(self, build: Build) -> Metadata:
        facts = build.facts(self)
        with pq.ParquetFile(next(iter(build.files([self], f"{self.name}/train-")))) as file:
            [block] = next(file.iter_batches(1)).to_pylist()
        ids = block[COLUMN][: block.get(LENGTH)]
        text = TokenizerFiles.read(build.path(self, f"{self.name}/tokenizer")).load().decode(ids)
        return {
            "first_block": Markdown(wrapped(text[:_CHARACTERS_SHOWN])),
            "dagster/row_count": facts["train_blocks"] + facts["validation_blocks"],
        }


def how_to_hold_out_more(build: Build, source: SourceStep) -> str:
    if source.recipe.reads_ids or source.spec.has_own_validation:
        return "Hold out more"
    return f"Raise val_frac (--val-frac, now {source.val_frac(build)})"


def _example_script() -> Path:
    """It takes the tokenizers that transformers cannot load."""
    in_wheel = SAMPLE_FOLDER / "train.py"
    return in_wheel if in_wheel.exists() else SAMPLE_FOLDER.parents[1] / "examples/train.py"
