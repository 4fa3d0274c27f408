"""Targets for what users write or bring: recipes, lexicons, word lists and pickled tokenizers."""

import pickle
from functools import cache
from pathlib import Path
from random import Random

import tiktoken
import yaml

from benchmarks.fuzz.mutations import damage, odd_json, odd_yaml
from topk_assets import Tokenizer, api
from topk_assets.recipe import load_recipe
from topk_assets.recipe.shown import shared_settings
from topk_assets.steps import steps
from topk_assets.store import fingerprint
from topk_assets.tokenization.byte_level import NANOCHAT
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.word_list import read_word_list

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
    assert all(step.definition for step in steps(loaded)) and loaded.folder.is_absolute()
    assert fingerprint(shared_settings(loaded), [*map(loaded.quota_of, loaded.source)])


def lexicon(path: Path, random: Random) -> None:
    path.write_bytes(odd_json(_LEXICON, random))
    read = Lexicon.read(path)
    assert read.to_json() and api.rewrite("Tom saw a shiny owl.", read).text


def word_list(path: Path, random: Random) -> None:
    words = "# Words\nowl, tree; don’t\nwell-known\n" * 3
    path.write_bytes(damage(words.encode(random.choice(["utf-8", "utf-16"])), random))
    assert all(read_word_list(str(path)))


def pickled_tokenizer(path: Path, random: Random) -> None:
    path.write_bytes(damage(random.choice(_pickles()), random))
    assert Tokenizer(path).encode("ab 1")


@cache
def _recipes() -> list[object]:
    shipped = sorted((Path(__file__).parents[2] / "recipes").glob("*.yaml"))
    return [*map(yaml.safe_load, [*map(Path.read_text, shipped), *[_RARER_KEYS] * 3])]


@cache
def _pickles() -> list[bytes]:
    ranks = {bytes([n]): n for n in range(256)} | {b"ab": 256}
    special = {"<|bos|>": 257}
    encoding = tiktoken.Encoding(
        "tiny", pat_str=NANOCHAT, mergeable_ranks=ranks, special_tokens=special
    )
    return [pickle.dumps(encoding, protocol) for protocol in range(6)]
