"""What a recipe names outside its folder: the files that it gives, and its sources together."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

from topk_assets.assets.leaks import LeakGuards
from topk_assets.assets.source import IdSource, SourceStep
from topk_assets.engine.graph import Build
from topk_assets.engine.manifest import FileRecord, fingerprint
from topk_assets.engine.paths import local_path, shared_name
from topk_assets.publish.cards import Provenance
from topk_assets.recipe import Recipe, SourceSpec, settings_of
from topk_assets.recipe.made_from import Input, MadeFrom
from topk_assets.recipe.shown import model_settings, shared_settings
from topk_assets.recipe.source import SAMPLE
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats import read_rows
from topk_assets.tokens.byte_level import RESERVED
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.substitutes.table import NO_TABLES, Tables, tables_for
from topk_assets.vocabulary.word_list import WordList, read_word_list

_FIRST_TEXTS = 16


class GivenFiles:
    """The lexicon, tables, tokenizer and sources to avoid that a recipe gives, each read once."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.guards = recipe, LeakGuards(recipe)

    @cached_property
    def lexicon(self) -> Lexicon | None:
        spec = self._recipe.vocabulary
        if spec and spec.lexicon and spec.has_lexicon_file:
            return Lexicon.read(spec.lexicon)
        return None

    @cached_property
    def word_list(self) -> WordList | None:
        spec = self._recipe.vocabulary
        if spec and spec.lexicon and spec.has_word_list:
            return read_word_list(spec.lexicon, spec.lexicon_column)
        return None

    @property
    def words(self) -> tuple[str, ...] | None:
        return self.word_list.words if self.word_list else None

    @property
    def words_digest(self) -> str:
        return fingerprint(self.lexicon and self.lexicon.to_json(), self.words)

    @cached_property
    def tables(self) -> Tables:
        spec = self._recipe.vocabulary
        return tables_for(spec) if spec else NO_TABLES

    @cached_property
    def tables_digest(self) -> str | None:
        return None if self.tables == NO_TABLES else fingerprint(self.tables)

    @cached_property
    def tokenizer(self) -> TokenizerFiles | None:
        return TokenizerFiles.given(self._recipe.tokenizer)

    @cached_property
    def placeholders(self) -> dict[str, int] | None:
        """How many of each kind the tokenizer has. None if it has none at all, as GPT-2's."""
        if not (self.tokenizer and self._recipe.vocabulary):
            return None
        token_id = self.tokenizer.load().token_id
        found = {
            kind: next(n for n in count() if token_id(f"<{kind}_{n + 1}>") is None)
            for kind in RESERVED
        }
        return found if any(found.values()) else None


@dataclass(frozen=True)
class AllSources:
    """Where a build comes from, as its cards, report and meta.json files say it."""

    recipe: Recipe
    sources: Sequence[SourceStep]
    given: GivenFiles

    @cached_property
    def made_from(self) -> MadeFrom:
        for source in self.sources:  # so that one that is missing is not taken for another
            source.stamp()
        return made_from(self.recipe, self.sources)

    def revision(self, build: Build) -> str:
        revisions = [source.revision(build) for source in self.sources]
        return fingerprint(revisions) if self.recipe.is_mix else revisions[0]

    def val_frac(self, build: Build) -> float:
        return self.sources[0].val_frac(build)

    def summary(self, build: Build) -> str:
        return f"  source      {self.recipe.source_label} @ {self.revision(build)}"

    def settings(self) -> dict[str, Any]:
        """A recipe that builds the same data, with every Hub repo pinned."""
        sources = *self.sources, *self.given.guards.avoided
        commits = {source.spec.path: source.commit for source in sources}
        if self.given.tokenizer and self.recipe.tokenizer.path:
            commits[self.recipe.tokenizer.path] = self.given.tokenizer.commit
        return shared_settings(self.recipe, commits)

    def provenance(self, build: Build) -> Provenance:
        chosen = {"val_frac": self.val_frac(build)} if self.recipe.chooses_val_frac else {}
        settings = self.settings() | chosen | model_settings(self.recipe)
        return Provenance([each.credit(build) for each in self.sources], settings)


def made_from(recipe: Recipe, sources: Sequence[SourceStep] = ()) -> MadeFrom:
    """Without `sources`, none is read, so a local one is known only while it stays in its place."""
    inputs = []
    for spec in recipe.source:
        local: dict[str, Any] = {}
        if is_local(spec.path) and spec.shared_path != SAMPLE:
            read = [step for step in sources if step.spec == spec][:1]
            texts = [text for step in read for text in islice(_first_texts(step), _FIRST_TEXTS)]
            local = {"path": spec.path, "place": _place(spec.path), "texts": texts}
        inputs.append(Input.shown_as(settings_of(spec), **local))
    word_list = None
    if path := recipe.vocabulary and recipe.vocabulary.lexicon:
        file = local_path(path)
        texts = (
            [FileRecord.of(file).sha256[:8]] if os.access(file, os.R_OK) and file.is_file() else []
        )
        word_list = Input(name=shared_name(path), path=path, place=_place(path), texts=texts)
    return MadeFrom(sources=inputs, word_list=word_list, may_replace=recipe.replace)


def is_local(path: str) -> bool:
    """As against a URL or a Hub id."""
    if "://" in path:
        return path.lower().startswith(("file:", "local:"))
    return glob.has_magic(path) or os.path.exists(local_path(path))


def _place(path: str) -> str:
    return fingerprint(os.path.realpath(os.path.expanduser(path.rpartition("://")[2])))[:8]


def _first_texts(step: SourceStep) -> Iterator[str]:
    if isinstance(step, IdSource):
        for splits in step.by_language.values():
            with splits["train"][0].open(share=0) as stream:
                start = stream.read(1024)
            yield fingerprint(start.hex())[:8]
        return
    source = step.files
    for file in islice(source.listing.files, _FIRST_TEXTS):
        yield from source.memo.of(file, "first texts", partial(_digests, file, source.spec))


def _digests(file: DataFile, spec: SourceSpec) -> list[str]:
    for rows in read_rows(file, spec, share=0):
        texts = rows.texts[:_FIRST_TEXTS].to_pylist()
        return [fingerprint(text)[:8] for text in texts if text and text.strip()]
    return []
