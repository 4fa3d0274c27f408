"""`lexicon`: the top-k lemmas of a sample of training stories, or a file that is given."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

from topk_assets.assets.recipe_inputs import GivenFiles
from topk_assets.assets.samples import Sample
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Metadata, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.workers import Workers
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.stories.filters import Placeholders
from topk_assets.stories.judge import Judge
from topk_assets.vocabulary.careful.choose import choose_lexicon
from topk_assets.vocabulary.lexicon import LEXICON_FILE, Census, Lexicon, with_symbols
from topk_assets.vocabulary.rewriter import RULE_SETS

log = logging.getLogger(__name__)

_LEMMAS_SHOWN, _LACKING_SHOWN = 100, 12
_LEAST_ENGLISH = 0.6  # halfway between English prose and German or Spanish


class LexiconStep(Step):
    name = "lexicon"
    version = 4
    description = "The most frequent lemmas with their forms, and the most frequent names."
    group = "corpus"
    kinds = ("python", "json")

    def __init__(self, recipe: Recipe, given: GivenFiles, sample: Sample) -> None:
        assert recipe.vocabulary
        self.recipe, self.spec, self.given, self.sample = recipe, recipe.vocabulary, given, sample
        self.sources = sample.sources
        counted = (
            None if self.spec.has_lexicon_file else (self.spec.lexicon_settings, sample.settings)
        )
        self.settings = counted, self.spec.symbols, metadata.version("lemminflect")
        self.indirect_settings = self.spec.lexicon

    def stamp(self) -> object:
        return self.given.words_digest

    def content(self, build: Build) -> object:
        return self.stamp(), None if self.given.lexicon else self.sample.content(build)

    def make(self, build: Build) -> Draft:
        english_share = None
        lexicon = self.given.lexicon
        if not lexicon:
            census = self.sample.census(build, self.spec)
            listed = self.given.words
            [(lexicon, share)] = choose(build.workers, self.recipe, census, [self.spec], listed)
            english_share = None if listed else round(share, 4)
        lexicon = with_symbols(lexicon, self.spec.symbols)
        folder = build.store.scratch()
        (folder / LEXICON_FILE).write_text(lexicon.to_json())
        facts = {
            "lemmas": len(lexicon.lemmas),
            "forms": len(lexicon.forms),
            "names": len(lexicon.names),
            "coverage": lexicon.stats.get("token_coverage"),
            "english_share": english_share,
        }
        for warning in _not_english(english_share):
            log.warning(warning)  # now, since the summary may be far off
        log.info("lexicon: %(lemmas)d lemmas, %(forms)d forms, %(names)d names", facts)
        return seal(folder, facts)

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        if self.given.lexicon:
            return {}
        named = Lexicon.read(folder / LEXICON_FILE).model_copy(
            update={"name": self.recipe.lexicon_name}
        )
        return {LEXICON_FILE: named.to_json().encode()}

    def warnings(self, build: Build) -> Iterator[str]:
        return _not_english(build.facts(self)["english_share"])

    def summary(self, build: Build) -> list[str]:
        line = "  lexicon     {lemmas:,} lemmas, {forms:,} forms, {names:,} names"
        about_list = (f"{'':14}{each}" for each in self.account(build))
        return [line.format_map(build.facts(self)), *about_list]

    def account(self, build: Build) -> list[str]:
        """Of a word list, which may take for granted words that it does not have."""
        if not self.given.word_list:
            return []
        lines, excluded = self.given.word_list.account(), {*map(str.lower, self.spec.exclude)}
        lacking = [word for word in self.read(build).top_oov if word not in excluded]
        if lacking:
            lines.append(f"it lacks, commonest first: {', '.join(lacking[:_LACKING_SHOWN])}")
            lines.append("to admit any of them, set `vocabulary.include` (--include)")
        return lines

    def metadata(self, build: Build) -> Metadata:
        lexicon = self.read(build)
        return {
            "top_lemmas": " ".join(lexicon.lemmas[:_LEMMAS_SHOWN]),
            "most_frequent_left_out": " ".join(lexicon.top_oov),
            "kept_names": " ".join(sorted(lexicon.names)),
        } | ({"word_list": "; ".join(self.account(build))} if self.given.word_list else {})

    def read(self, build: Build) -> Lexicon:
        return Lexicon.read(build.path(self, LEXICON_FILE))

    def json(self, build: Build) -> str:
        return build.path(self, LEXICON_FILE).read_text()

    def k(self, build: Build) -> int:
        """A given lexicon has as many lemmas as it has, whatever the recipe's `k`."""
        return int(build.facts(self)["lemmas"]) if self.spec.lexicon else self.spec.k

    def rewriting(
        self, build: Build, judge: Judge, reserved: dict[str, int] | None = None
    ) -> Judge:
        """`judge`, rewriting into this lexicon, for a tokenizer with these placeholders."""
        last = Placeholders(reserved) if reserved else None
        lexicon, tables = self.json(build), self.given.tables
        return replace(
            judge, vocabulary=self.spec, lexicon=lexicon, tables=tables, last_filter=last
        )


def _not_english(share: float | None) -> Iterator[str]:
    if share is not None and share < _LEAST_ENGLISH:
        yield (
            f"Most of the text does not look like English: {share:.0%} of its words are in the "
            "dictionary. The lemmas and rules are English, so the stories will be damaged. Use "
            "--no-vocabulary, or give a word list with --lexicon and --exact-forms."
        )


def choose(
    workers: Workers,
    recipe: Recipe,
    census: Census,
    specs: Sequence[VocabularySpec],
    listed: tuple[str, ...] | None = None,
) -> list[tuple[Lexicon, float]]:
    """For each spec, its lexicon and the share of the words that are English."""
    tasks = [(s, census.without_rare_words(VocabularySpec().k if listed else s.k)) for s in specs]
    # In a worker, which has loaded the dictionary already.
    chosen = list(workers.map(partial(_choose, recipe.lexicon_name, listed), tasks))
    for spec, (lexicon, _) in zip(specs, chosen, strict=True):
        if not lexicon.lemmas:
            raise TopkError(
                f"The {census.texts:,} training stories read from {recipe.source_label} "
                "hold no words.\nCheck the source's `column`, `clean` and `val_frac`."
            )
        if not listed and len(lexicon.lemmas) < spec.k:
            log.warning("k is %d, but the sample has only %d lemmas.", spec.k, len(lexicon.lemmas))
    return chosen


def _choose(
    name: str, listed: tuple[str, ...] | None, task: tuple[VocabularySpec, Census]
) -> tuple[Lexicon, float]:
    spec, census = task
    if listed:
        return choose_lexicon(census, spec, name, listed), census.english_share()
    return RULE_SETS[spec.rules].choose_lexicon(census, spec, name), census.english_share()
