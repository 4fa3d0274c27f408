"""Tokenizers with markers, and the way from documents to a language."""

from collections import Counter

import numpy as np
from tokenizers import Tokenizer

from topk_assets.engine.texts import as_texts
from topk_assets.languages.languages import LANGUAGES, generators, perturb, prepare
from topk_assets.languages.sentences import Prepared, Sentences
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import TokenizerFiles

MARKS = "🅁🅂🄿"


def with_markers(tokenizer: Tokenizer):
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.add_tokens(list(MARKS))
    encoder = Encoder(TokenizerFiles(tokenizer.to_str(), "<|endoftext|>"))
    encoder.marker_ids = {marker: tokenizer.token_to_id(marker) for marker in MARKS}
    return encoder


def prepared_from(family, batches, encoder):
    results = [prepare(family, as_texts(each), encoder, encoder.marker_ids) for each in batches]
    parts, drops = zip(*results, strict=True)
    return Prepared.joined(parts), sum(drops, Counter())


def translate(name, shards, folder):
    """The sentences of prepared shards, which go through files and are perturbed last first."""
    paths = [folder / f"{number}.prepared" for number in range(len(shards))]
    for shard, path in zip(shards, paths, strict=True):
        shard.save(path)
    tasks = list(zip(paths, generators(name, paths), strict=True))
    done = [perturb(name, Prepared.load(path), generator) for path, generator in tasks[::-1]]
    return as_lists(Sentences.joined(done[::-1]))


def spell(ids, encoder):
    return " ".join(encoder.decode([token]).strip() for token in ids)


def say(name, text, encoder, folder):
    prepared, _ = prepared_from(LANGUAGES[name].family, [[text]], encoder)
    return [spell(ids, encoder) for ids in translate(name, [prepared], folder)]


def as_lists(sentences):
    ids = sentences.ids.tolist()
    return [ids[start:end] for start, end in zip(sentences.starts, sentences.ends, strict=True)]


def from_lists(lists, dtype=np.uint16):
    ids = np.array([token for tokens in lists for token in tokens], dtype)
    return Sentences(ids, np.array([len(tokens) for tokens in lists], np.int64))
