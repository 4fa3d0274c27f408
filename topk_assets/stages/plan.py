"""Every artifact that a recipe asks for, with its fingerprint, known before anything is built."""

import math
from dataclasses import dataclass

from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.sources import RowRange, take_snapshot
from topk_assets.stages.code_version import code_version
from topk_assets.store import fingerprint
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.word_list import read_word_list


@dataclass(frozen=True)
class Planned:
    fingerprint: str
    inputs: dict[str, str]


def shard_artifact(key: str) -> str:
    return f"stories-{key}"


def blocks_artifact(seq_len: int) -> str:
    return f"blocks{seq_len}"


class Plan:
    """Pins the source. Workers, batch size and folders are in no fingerprint."""

    def __init__(self, recipe: Recipe) -> None:
        vocabulary = recipe.vocabulary
        file = vocabulary.lexicon or ""
        self.given_lexicon = Lexicon.read(file) if vocabulary.has_lexicon_file else None
        self.word_list = read_word_list(file) if vocabulary.has_word_list else None
        # Enough rows to hold the sample's training stories, with room for an unlucky split.
        self.lexicon_rows = math.ceil(vocabulary.lexicon_sample / (1 - recipe.val_frac) * 1.1) + 100
        needed = max(recipe.limit, 0 if self.given_lexicon else self.lexicon_rows)
        self.snapshot = take_snapshot(recipe.source, rows=needed if recipe.limit else None)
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
        vocabulary, label = recipe.vocabulary, recipe.source_label
        self._add(
            "source",
            "source",
            [],
            label,
            self.license,
            self.snapshot.revision,
            self.rows,
            recipe.shard_size,
        )
        if self.given_lexicon:
            self._add("lexicon", "lexicon", [], self.given_lexicon.to_json())
        else:
            sample = self.snapshot.range(0, self.lexicon_rows).fingerprint
            settings = vocabulary.lexicon_settings | {"word_list": self.word_list}
            self._add(
                "lexicon", "lexicon", [], sample, recipe.lexicon_name, recipe.val_frac, settings
            )
        shards = [shard_artifact(key) for key in self.shards]
        for name, rows in zip(shards, self.shards.values(), strict=True):
            settings = vocabulary.rewrite_settings
            self._add(name, "stories", ["lexicon"], rows.fingerprint, recipe.val_frac, settings)
        self._add(
            "stories", "summary", ["source", "lexicon", *shards], recipe.settings_through("stories")
        )
        self._add("tokenizer", "tokenizer", ["lexicon", *shards], recipe.tokenizer.model_dump())
        for seq_len in recipe.blocks.seq_len:
            settings = recipe.blocks.model_dump(exclude={"seq_len"})
            self._add(blocks_artifact(seq_len), "blocks", ["stories", "tokenizer"], settings)

    def _add(self, name: str, stage: str, inputs: list[str], *settings: object) -> None:
        upstream = {each: self.artifacts[each].fingerprint for each in inputs}
        digest = fingerprint(name, code_version(stage), upstream, settings)
        self.artifacts[name] = Planned(digest, upstream)
