"""The words that stories may use, from `lexicon.json`, a word list or the census of a corpus.

A census counts every token by what comes just before it. A rule set chooses its lexicon from one.
"""

import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.engine.patterns import CLITIC
from topk_assets.engine.scan import Scanner
from topk_assets.engine.texts import Array, Texts, as_texts, compiled, matches
from topk_assets.vocabulary.dictionary import known_words, word_set
from topk_assets.vocabulary.grammar import gbnf
from topk_assets.vocabulary.word_list import forms_by_lemma, read_word_list

log = logging.getLogger(__name__)

LEXICON_FILE = "lexicon.json"
_LEFT_OUT_SHOWN = 40


class Lexicon(pydantic.BaseModel, frozen=True):
    name: str
    lemmas: tuple[str, ...]  # most frequent first
    forms: frozenset[str]  # lowercase
    names: frozenset[str]  # as they are written
    top_oov: tuple[str, ...] = ()  # the most frequent words left out
    stats: dict[str, Any] = {}
    symbols: str = ""  # allowed besides the usual ones

    def to_json(self) -> str:
        content = self.model_dump() | {"forms": sorted(self.forms), "names": sorted(self.names)}
        if not self.symbols:
            del content["symbols"]
        return json.dumps(content, indent=0)

    def grammar(self, *, placeholders: bool = False) -> str:
        """A GBNF grammar, for vLLM or llama.cpp, of text that is inside this vocabulary."""
        return gbnf(self, placeholders=placeholders)

    @classmethod
    def read(
        cls,
        path: str | Path,
        *,
        lexicon_column: str | None = None,
        exact_forms: bool = False,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
    ) -> "Lexicon":
        """A lexicon.json, or a word list with these keys of a recipe's `vocabulary`."""
        try:
            content = local_path(path).read_bytes()
            if not str(path).lower().endswith(".json") and b"{" not in content[:16]:
                options = lexicon_column, exact_forms, tuple(include), tuple(exclude)
                return _of_word_list(str(path), content, *options)
            if lexicon_column or exact_forms or include or exclude:
                raise TopkError(f"{path} is used as it is. Remove the options of a word list.")
            return cls.model_validate(json.loads(content))
        except OSError as error:
            problem = f"{error.strerror}"
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}"
        except (ValueError, RecursionError) as error:
            problem = f"it is not JSON ({error})"
        raise TopkError(
            f"Cannot use the lexicon {path}: {problem}.\n"
            "Give the lexicon.json of a build, with name, lemmas, forms and names, or a word list "
            "whose name does not end in .json."
        )


@lru_cache(maxsize=4)
def _of_word_list(
    path: str,
    _content: bytes,
    column: str | None,
    exact: bool,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
) -> Lexicon:
    """Remembered by its content, since `rewrite` and `check` may be given the path in a loop."""
    listed = read_word_list(path, column)
    if not listed.is_plain:
        log.warning("The word list: %s.", "; ".join(listed.account()))
    allowed = forms_by_lemma((*listed.words, *include), exact=exact, exclude=exclude)
    lemmas, forms = tuple(allowed), frozenset[str]().union(*allowed.values())
    return Lexicon(name=Path(path).stem, lemmas=lemmas, forms=forms, names=frozenset())


def lexicon_in(folder: Path) -> Lexicon | None:
    """That of a build, a tokenizer or a model. One that keeps every word has none."""
    return Lexicon.read(folder / LEXICON_FILE) if (folder / LEXICON_FILE).is_file() else None


def with_symbols(lexicon: Lexicon, more: str) -> Lexicon:
    return lexicon.model_copy(update={"symbols": "".join(sorted({*lexicon.symbols, *more}))})


def chosen_lexicon(
    name: str,
    *,
    lemmas: Iterable[str],
    forms: Collection[str],
    names: Iterable[str],
    left_out: Iterable[str],
    k: int,
    texts: int,
    coverage: float,
    distinct_words: int,
    detected_names: int,
) -> Lexicon:
    return Lexicon(
        name=name,
        lemmas=tuple(lemmas),
        forms=frozenset(forms),
        names=frozenset(names),
        top_oov=tuple(islice(left_out, _LEFT_OUT_SHOWN)),
        stats={
            "k": k,
            "n_texts": texts,
            "n_forms": len(forms),
            "token_coverage": round(coverage, 4),
            "distinct_words": distinct_words,
            "n_detected_names": detected_names,
        },
    )


# Past this many distinct words, the rarest are only counted.
_WORDS_RANKED = 50_000
# The dictionary has only nouns, verbs, adjectives and adverbs.
_CLOSED_CLASSES = word_set(
    "a an and as at because but for from he her him his i if into it its me my of or our she than "
    "that the their them these they this those to upon us we what when which who with you your"
)


@dataclass(frozen=True)
class Contexts:
    """A rule set's contexts, numbered from 0, which is the one that a text opens in.

    A move gives, for each context, the one that a token leads to from it.
    """

    usual_move: Sequence[int]
    moves: Mapping[str, Sequence[int]]  # by lowercase token


@dataclass(frozen=True)
class Census:
    tokens: Texts  # in the order of their first use
    counts: Array  # one row a token, one column a context
    texts: int
    rare_words: int = 0  # left out by `without_rare_words`
    rare_uses: int = 0

    def rows(self) -> Iterable[tuple[str, list[int]]]:
        return zip(self.tokens.to_pylist(), self.counts.tolist(), strict=True)

    def __add__(self, later: "Census") -> "Census":
        merged = pa.concat_arrays([self.tokens, later.tokens]).dictionary_encode()
        counts = np.zeros((len(merged.dictionary), self.counts.shape[1]), np.int64)
        counts[: len(self.tokens)] = self.counts
        counts[_numbers(merged.indices)[len(self.tokens) :]] += later.counts
        return Census(merged.dictionary, counts, self.texts + later.texts)

    def english_share(self) -> float:
        """Of the words in use, those that the dictionary has. Few other languages reach 40%."""
        is_english = np.array(pc.is_in(self._stems(), as_texts([*known_words(), *_CLOSED_CLASSES])))
        uses = self.counts.sum(axis=1) * matches(self.tokens, r"^\pL")
        total = uses.sum() + self.rare_uses
        return float(uses[is_english].sum() / total) if total else 1.0

    def without_rare_words(self, k: int) -> "Census":
        """Spare Python the words that can be neither a top lemma, a form of one, nor a name."""
        ranked = _WORDS_RANKED + 5 * k
        if len(self.tokens) <= ranked:
            return self
        groups = self._stems().dictionary_encode()
        group_of, words, uses = _numbers(groups.indices), groups.dictionary, self.counts.sum(axis=1)
        kept = np.array(pc.is_in(words, as_texts(known_words()))) | ~matches(words, r"^\pL+$")
        kept |= np.bincount(group_of, uses * matches(self.tokens, r"^\p{Lu}")) >= 3
        kept[np.argsort(-np.bincount(group_of, uses), kind="stable")[:ranked]] = True
        mine = kept[group_of]
        rare = int((~kept).sum()), int(uses[~mine].sum())
        return Census(self.tokens.filter(mine), self.counts[mine], self.texts, *rare)

    def _stems(self) -> Texts:
        """In lowercase and without a clitic."""
        low = pc.utf8_lower(self.tokens)
        is_odd = pc.invert(pc.ascii_is_alpha(low))
        stems = pc.replace_substring_regex(low.filter(is_odd), f"(n't|{CLITIC})$", "")
        return pc.replace_with_mask(low, is_odd, stems)


def take_census(batches: Iterable[Texts], classes: Array, contexts: Contexts) -> Census:
    scanner, texts = Scanner(classes), 0
    cues = as_texts(list(contexts.moves))
    move_of_cue = np.array([*contexts.moves.values(), contexts.usual_move], np.uint8)
    moves = np.zeros((1, len(contexts.usual_move)), np.uint8)
    counts = np.zeros(moves.shape, np.int64)
    for batch in batches:
        ids = scanner.scan(batch).ids
        new = scanner.tokens(len(moves))
        if len(new):
            cue = pc.index_in(pc.utf8_lower(new), cues).fill_null(len(cues))
            moves = np.vstack([moves, move_of_cue[_numbers(cue)]])
            counts.resize(moves.shape, refcheck=False)  # in place, with zeros
        _count(ids, moves, counts)
        texts += len(batch)
    return Census(pa.concat_arrays([scanner.tokens(1)]), counts[1:], texts)


def _numbers(column: pa.Array) -> Array:
    return np.from_dlpack(column)  # `to_numpy` would import pandas


@compiled
def _count(ids: Array, moves: Array, counts: Array) -> None:
    context = 0
    for token in ids:
        counts[token, context] += 1
        context = moves[token, context]
