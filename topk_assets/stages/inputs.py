"""What a recipe names outside itself. It is looked at first, so that a mistake leaves no folder."""

import os
from itertools import count
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.perturbation.verbs import tagger_version
from topk_assets.recipe import Recipe
from topk_assets.sources import Source
from topk_assets.stages.code_version import code_version
from topk_assets.stages.perturbed.id_source import IdSource
from topk_assets.store import Store
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokenization.special import RESERVED
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.word_list import read_word_list


class Inputs:
    def __init__(self, recipe: Recipe) -> None:
        out, vocabulary = _real(recipe.folder), recipe.vocabulary
        for spec in recipe.source:
            if "://" in spec.path:
                continue
            path = _real(spec.path)
            if path == out or path.is_relative_to(out / "data"):
                raise TopkError(
                    f"A build in {out} would change its source. Set another `out` (--out)."
                )
        self.lexicon = self.word_list = None
        if vocabulary and vocabulary.lexicon and vocabulary.has_lexicon_file:
            self.lexicon = Lexicon.read(vocabulary.lexicon)
        elif vocabulary and vocabulary.lexicon:
            self.word_list = read_word_list(vocabulary.lexicon)
        self.tokenizer = TokenizerFiles.given(recipe.tokenizer)
        self.placeholders = _placeholders_of(self.tokenizer) if vocabulary else None
        cache = Store(recipe.folder).cache
        self.ids = IdSource(recipe) if recipe.reads_ids else None
        texts = () if self.ids else recipe.source
        self.sources = [Source(spec, cache, code_version("source")) for spec in texts]
        self.commits = {source.spec.path: source.listing.commit for source in self.sources}
        if self.tokenizer and recipe.tokenizer.path:
            self.commits[recipe.tokenizer.path] = self.tokenizer.commit
        languages = recipe.perturbations.languages if recipe.perturbations and texts else ()
        self.tagger = (
            tagger_version() if any(LANGUAGES[name].family == "hop" for name in languages) else None
        )


def _placeholders_of(given: TokenizerFiles | None) -> dict[str, int] | None:
    """How many of each kind are single tokens. None if it has none at all, as GPT-2's does."""
    if given is None:
        return None
    token_id = given.load().token_id
    found = {
        kind: next(n for n in count() if token_id(f"<{kind}_{n + 1}>") is None) for kind in RESERVED
    }
    return found if any(found.values()) else None


def _real(path: str | Path) -> Path:
    """pathlib raises RuntimeError for an unknown `~user` or a loop of links."""
    return Path(os.path.realpath(local_path(path)))
