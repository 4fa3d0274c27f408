"""The lexicon, tables, tokenizer and sources to avoid that a recipe gives, each read once."""

from functools import cached_property
from itertools import count

from topk_assets.recipe import Recipe
from topk_assets.steps.guarding import Guarding
from topk_assets.store import fingerprint
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokenization.special import RESERVED
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.substitutes.table import NO_TABLES, Tables, tables_for
from topk_assets.vocabulary.word_list import read_word_list


class Given:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.guarding = recipe, Guarding(recipe)

    @cached_property
    def lexicon(self) -> Lexicon | None:
        spec = self._recipe.vocabulary
        if spec and spec.lexicon and spec.has_lexicon_file:
            return Lexicon.read(spec.lexicon)
        return None

    @cached_property
    def word_list(self) -> tuple[str, ...] | None:
        spec = self._recipe.vocabulary
        if spec and spec.lexicon and spec.has_word_list:
            return read_word_list(spec.lexicon)
        return None

    @cached_property
    def tables(self) -> Tables:
        return tables_for(spec) if (spec := self._recipe.vocabulary) else NO_TABLES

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
