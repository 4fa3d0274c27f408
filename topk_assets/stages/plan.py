"""Every artifact that a recipe asks for, with its fingerprint, known before anything is built."""

import math
from dataclasses import dataclass
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.sources import RowRange, take_snapshot
from topk_assets.stages.code_version import code_version
from topk_assets.store import fingerprint
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.word_list import read_word_list


@dataclass(frozen=True)
class Planned:
    fingerprint: str
    inputs: dict[str, str]


def shard_artifact(key: str) -> str:
    return f"stories-{key}"


def is_shard_artifact(name: str) -> bool:
    return name.startswith(shard_artifact(""))


def blocks_artifact(seq_len: int) -> str:
    return f"blocks{seq_len}"


class Plan:
    """Pins the source. Workers, batch size and folders are in no fingerprint."""

    def __init__(self, recipe: Recipe) -> None:
        source, out = Path(recipe.source.path).expanduser().resolve(), recipe.folder.resolve()
        if source == out or source.is_relative_to(out / "data"):
            raise TopkError(f"A build in {out} would change its source. Set another `out` (--out).")
        vocabulary = recipe.vocabulary
        self.given_lexicon = self.word_list = None
        self.lexicon_rows = 0
        if vocabulary and vocabulary.lexicon and vocabulary.has_lexicon_file:
            self.given_lexicon = Lexicon.read(vocabulary.lexicon)
        elif vocabulary:
            self.word_list = read_word_list(vocabulary.lexicon) if vocabulary.lexicon else None
            # Enough rows to hold the sample's training stories, with room for an unlucky split.
            expected = vocabulary.lexicon_sample / (1 - recipe.val_frac)
            self.lexicon_rows = math.ceil(expected * 1.1) + 100
        self.given_tokenizer = TokenizerFiles.given(recipe.tokenizer)
        needed = max(recipe.limit, self.lexicon_rows) if recipe.limit else None
        self.snapshot = take_snapshot(recipe.source, rows=needed)
        self.rows = min(recipe.limit or self.snapshot.rows, self.snapshot.rows)
        if not self.rows:
            raise TopkError(f"{recipe.source.path} has no rows. Set `source` to some stories.")
        self.shards: dict[str, RowRange] = {
            f"{number:05d}": self.snapshot.range(start, min(start + recipe.shard_size, self.rows))
            for number, start in enumerate(range(0, self.rows, recipe.shard_size))
        }
        self.license = recipe.source.license or self.snapshot.license
        self.artifacts: dict[str, Planned] = {}
        self._add_all(recipe)

    def _add_all(self, recipe: Recipe) -> None:
        vocabulary, revision = recipe.vocabulary, self.snapshot.revision
        pinned = recipe.source_label, self.license, revision, self.rows, recipe.shard_size
        self._add("source", "source", [], pinned)
        lexicon = ["lexicon"] if vocabulary else []
        if self.given_lexicon:
            self._add("lexicon", "lexicon", [], self.given_lexicon.to_json())
        elif vocabulary:
            sample = self.snapshot.range(0, self.lexicon_rows).fingerprint, recipe.val_frac
            choice = vocabulary.lexicon_settings, self.word_list, recipe.lexicon_name
            self._add("lexicon", "lexicon", [], sample, choice)
        shards = [shard_artifact(key) for key in self.shards]
        rewrite = vocabulary and vocabulary.rewrite_settings
        for name, rows in zip(shards, self.shards.values(), strict=True):
            self._add(name, "stories", lexicon, rows.fingerprint, recipe.val_frac, rewrite)
        described = recipe.settings_through("stories")
        self._add("stories", "summary", ["source", *lexicon, *shards], described)
        tokenizer = (
            self.given_tokenizer.fingerprint
            if self.given_tokenizer
            else recipe.tokenizer.model_dump()
        )
        self._add("tokenizer", "tokenizer", [*lexicon, *shards], tokenizer)
        for seq_len in recipe.blocks.seq_len:
            settings = recipe.blocks.model_dump(exclude={"seq_len"})
            self._add(blocks_artifact(seq_len), "blocks", ["stories", "tokenizer"], settings)

    def _add(self, name: str, stage: str, inputs: list[str], *settings: object) -> None:
        upstream = {each: self.artifacts[each].fingerprint for each in inputs}
        digest = fingerprint(name, code_version(stage), upstream, settings)
        self.artifacts[name] = Planned(digest, upstream)
