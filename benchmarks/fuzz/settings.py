"""Targets for what users write or bring: recipes, lexicons, tables, pairs and tokenizers."""

import csv
import io
import json
import pickle
from functools import cache
from pathlib import Path
from random import Random

import tiktoken
import yaml

from benchmarks.fuzz.mutations import damage, odd_json, odd_yaml
from topk_assets import Tokenizer, TopkError
from topk_assets.assets import steps
from topk_assets.engine.manifest import fingerprint
from topk_assets.models.pairs import fit_pairs, read_pairs
from topk_assets.recipe import load_recipe
from topk_assets.recipe.shown import shared_settings
from topk_assets.stories import api
from topk_assets.tokens.byte_level import NANOCHAT
from topk_assets.vocabulary.lexicon import Lexicon, read_word_list

_RARER_KEYS = """
name: a
source:
  {path: a.csv, name: a, column: text, encoding: utf-8, delimiter: ";", header_line: 1, seed: 1,
   license: mit, filters: [{column: score, min: 1}, {column: kind, one_of: [a, 2]}]}
clean: {language: en, min_chars: 2, max_chars: 90}
vocabulary: {lexicon: words.txt, max_unk_share: 0.1}
tokenizer: {kind: bpe, vocab_size: 900}
sweep: {k: [100], max_unk: [0, 8]}
exports: [llmc]
hub: {user: a, public: false}
schedule: 0 3 * * *
out: out
"""
_NEWER_KEYS = """
name: a
source: a.txt
clean: {markup: true, near_duplicates: 0.8, decontaminate: [b.txt]}
vocabulary: {substitute: [broader, a.csv], substitute_names: true, function_words: true,
  symbols: "&", keep: passages, min_words: 9}
study: {k: [200, 300], match: tokens, control: true}
blocks: {packing: whole}
model: {size: tiny, tokens: 9, seeds: [0, 1]}
scores: {pairs: [zorro]}
mirror: elsewhere
"""
_TABLE = [
    ["word", "pos", "synonyms", "broader", "frames"],
    ["owl", "noun", "", "bird / animal", ""],
    ["shiny", "adjective", "bright", "", "DET _ NOUN | ! _ COMMA"],
    ["spot", "verb", "see", "", "SUBJ _ NP/NAME"],
    ["look at", "verb", "see", "", ""],
    ["Zed", "", "Tom", "", ""],
]
_PAIRS = [("He saw a owl .", "He saw an owl ."), ("Zed see Tom.", "Zed saw Tom.")] * 2
_LEXICON = {
    "name": "a",
    "lemmas": ["he", "see", "a"],
    "forms": ["he", "saw", "see", "a", "an"],
    "names": ["Tom"],
    "top_oov": ["owl"],
    "stats": {"k": 3},
}


def recipe(path: Path, random: Random) -> None:
    """As far as Dagster's graph. Nothing that the recipe names is opened."""
    path.write_bytes(odd_yaml(random.choice(_recipes()), random))
    loaded = load_recipe(path)
    try:
        assert all(step.definition for step in steps(loaded)) and loaded.folder.is_absolute()
    except TopkError as error:
        # Excused from naming the file: only the steps know the packers, and they know no file.
        if str(error).startswith(f"The recipe {loaded.name}") and "blocks.packing: " in str(error):
            raise TopkError(f"{path}: {error}") from None
        raise
    assert fingerprint(shared_settings(loaded), [*map(loaded.quota_of, loaded.source)])


def lexicon(path: Path, random: Random) -> None:
    path.write_bytes(odd_json(_LEXICON, random))
    read = Lexicon.read(path)
    assert read.to_json() and api.rewrite("Tom saw a shiny owl.", read).text


def word_list(path: Path, random: Random) -> None:
    words = "# Words\nowl, tree; don’t\nwell-known\n" * 3
    path.write_bytes(damage(words.encode(random.choice(["utf-8", "utf-16"])), random))
    assert all(read_word_list(str(path)))


def substitute_table(path: Path, random: Random) -> None:
    rows = _TABLE if random.random() < 0.8 else [["owl", "bird"], ["spot", "see"]]
    if is_by_cell := random.random() < 0.5:
        cells = [cell for row in _TABLE for cell in row] + ["_", "!", "|", "_ _", "a" * 300, "'"]
        rows = [[random.choice(cells) if random.random() < 0.06 else c for c in r] for r in rows]
    csv.writer(text := io.StringIO(), delimiter=random.choice(",;\t")).writerows(rows)
    content = text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path.write_bytes(content if is_by_cell else damage(content, random))
    words = Lexicon(**_LEXICON | {"forms": [*_LEXICON["forms"], "bird", "bright", "sees"]})
    story = "Zed spotted a shiny owl. He looked at an owl."
    assert not api.check(api.rewrite(story, words, substitute=path).text, words)


def zorro(path: Path, random: Random) -> None:
    path.write_bytes(damage("".join(f"{bad}\n{good}\n" for bad, good in _PAIRS).encode(), random))
    _fit(path, random)


def blimp(path: Path, random: Random) -> None:
    rows = [{"sentence_good": good, "sentence_bad": bad, "pairID": 1} for bad, good in _PAIRS]
    path.write_bytes(json.dumps(rows[0]).encode() + b"\n" + odd_json(rows[1], random))
    _fit(path, random)


def _fit(path: Path, random: Random) -> None:
    for pair in fit_pairs(read_pairs(path), random.choice([None, Lexicon(**_LEXICON)])):
        assert pair.good.encode() != pair.bad.encode()  # a tokenizer takes only what encodes


def pickled_tokenizer(path: Path, random: Random) -> None:
    path.write_bytes(damage(random.choice(_pickles()), random))
    assert Tokenizer(path).encode("ab 1")


@cache
def _recipes() -> list[object]:
    shipped = sorted((Path(__file__).parents[2] / "recipes").glob("*.yaml"))
    return [*map(yaml.safe_load, [*map(Path.read_text, shipped), *[_RARER_KEYS, _NEWER_KEYS] * 3])]


@cache
def _pickles() -> list[bytes]:
    ranks = {bytes([n]): n for n in range(256)} | {b"ab": 256}
    special = {"<|bos|>": 257}
    encoding = tiktoken.Encoding(
        "tiny", pat_str=NANOCHAT, mergeable_ranks=ranks, special_tokens=special
    )
    return [pickle.dumps(encoding, protocol) for protocol in range(6)]
