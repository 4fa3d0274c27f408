"""What both rule sets know of English: marks, pronouns, and lemminflect's lemmas and inflections.

Its tables are read here, and each entry parsed when asked for: lemminflect's own loader takes
0.6 s in every worker, and imports spaCy if that is installed. A test compares every entry.
"""

import csv
import gzip
import importlib.util
from functools import cache, lru_cache
from pathlib import Path


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


SYMBOLS = frozenset(".,;:!?'\"()[]-–—…/%$£€“”‘’")
PRONOUN_FORMS = {
    "i": ("me", "my", "mine", "myself"),
    "you": ("your", "yours", "yourself", "yourselves"),
    "he": ("him", "his", "himself"),
    "she": ("her", "hers", "herself"),
    "it": ("its", "itself"),
    "we": ("us", "our", "ours", "ourselves"),
    "they": ("them", "their", "theirs", "themselves"),
}


Readings = dict[str, tuple[str, ...]]  # words, by part of speech or by tag

_REMEMBERED = 4096  # the same few words are looked up many times in a row
_INFLECTED_TAGS = {
    "noun": ("NNS",),
    "adj": ("JJR", "JJS"),
    "adv": ("RBR", "RBS"),
    "verb": ("VBD", "VBN", "VBG", "VBZ"),
}
_PLAIN_TAGS = {"noun": ("NN",), "adj": ("JJ",), "adv": ("RB",), "verb": ("VB", "VBP")}
# These replace whatever the table has for the same lemma.
_AUXILIARIES: dict[str, Readings] = {
    "be": {
        "VB": ("be",),
        "VBD": ("was", "were"),
        "VBG": ("being",),
        "VBN": ("been",),
        "VBP": ("am", "are"),
        "VBZ": ("is",),
    },
    "dare": {"VB": ("dare",)},
    "can": {"VB": ("can",), "VBD": ("could",)},
    "may": {"VB": ("may",), "VBD": ("might",)},
    "will": {"VB": ("will",), "VBD": ("would",)},
    "shall": {"VB": ("shall",), "VBD": ("should",)},
    "must": {"VB": ("must",), "VBD": ("must",)},
    "ought": {"VB": ("ought",), "VBD": ("ought",)},
}


@lru_cache(_REMEMBERED)
def lemmas_of(word: str) -> Readings:
    """Lemmas by part of speech.

    >>> lemmas_of("saw")
    {'NOUN': ('saw',), 'VERB': ('see', 'saw')}
    """
    entry = {
        "AUX" if part == "modal" else part.upper(): _spellings(lemmas)
        for part, lemmas in _rows("lemma", word)
    }
    return entry | _overrides("lemma").get(word, {})


@lru_cache(_REMEMBERED)
def inflections_of(lemma: str) -> Readings:
    """Forms by Penn Treebank tag.

    >>> inflections_of("child")
    {'NNS': ('children',), 'NN': ('child',)}
    """
    entry: Readings = {}
    for part, *columns in _rows("infl", lemma):
        tagged = zip(_INFLECTED_TAGS[part], columns, strict=False)
        entry |= {tag: _spellings(forms) for tag, forms in tagged if forms}
        entry |= dict.fromkeys(_PLAIN_TAGS[part], (lemma,))
    return _AUXILIARIES.get(lemma, entry) | _overrides("infl").get(lemma, {})


def known_words() -> list[str]:
    return [*_lines_by_word("lemma"), *_lines_by_word("infl"), *_overrides("lemma")]


def _spellings(column: str) -> tuple[str, ...]:
    return tuple(column.lower().split("/"))


def _rows(table: str, word: str) -> list[list[str]]:
    lines = _lines_by_word(table).get(word)
    return [line.split(",") for line in lines.splitlines()] if lines else []


@cache
def _lines_by_word(table: str) -> dict[str, str]:
    lines: dict[str, str] = {}
    for line in gzip.decompress(_resource(f"{table}_lu.csv.gz").read_bytes()).decode().splitlines():
        word, _, rest = line.partition(",")
        lines[word] = f"{lines[word]}\n{rest}" if word in lines else rest
    return lines


@cache
def _overrides(table: str) -> dict[str, Readings]:
    overrides: dict[str, Readings] = {}
    lines = map(str.strip, _resource(f"{table}_overrides.csv").read_text("utf-8").splitlines())
    for word, key, value in csv.reader(line for line in lines if line and line[0] != "#"):
        overrides.setdefault(word, {})[key] = (value.lower(),)
    return overrides


def _resource(name: str) -> Path:
    package = importlib.util.find_spec("lemminflect")
    assert package and package.origin, "lemminflect is a dependency"
    return Path(package.origin).parent / "resources" / name
