"""The words that stories may use, and `lexicon.json`."""

import json
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pydantic

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.vocabulary.word_list import read_word_list, with_inflections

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
        from topk_assets.vocabulary.grammar import gbnf  # which imports this module

        return gbnf(self, placeholders=placeholders)

    @classmethod
    def read(cls, path: str | Path, *, exact_forms: bool = False) -> "Lexicon":
        """A lexicon.json, or a word list, whose words get their inflections unless exact."""
        try:
            content = local_path(path).read_bytes()
            if not str(path).lower().endswith(".json") and b"{" not in content[:16]:
                words = read_word_list(str(path))
                forms = frozenset(words) if exact_forms else with_inflections(words)
                return cls(name=Path(path).stem, lemmas=words, forms=forms, names=frozenset())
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
            "Give a word list, or the lexicon.json of a build, with name, lemmas, forms and names."
        )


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
