"""Models and two baselines, all scored on the same text and the same minimal pairs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.progress import track_each
from topk_assets.engine.texts import Array
from topk_assets.loader import BlockLoader
from topk_assets.loader.epochs import IGNORED
from topk_assets.models.pairs import Pair, fit_pairs, make_pairs, read_pairs
from topk_assets.sources.sampling import sample_texts
from topk_assets.stories.api import check
from topk_assets.tokens.blocks import BlockFolder
from topk_assets.tokens.byte_level import PLACEHOLDER
from topk_assets.tokens.tokenizer import Tokenizer
from topk_assets.vocabulary.lexicon import Lexicon, lexicon_in

Scores = dict[str, Any]  # as scores.json has them

_MOST_STORIES = 2000
_MOST_TOKENS = 10_000_000  # that the baselines count
_TIE = 1e-4  # in nats. A smaller difference may be rounding.
_Z = 1.96


@dataclass(frozen=True)
class Scorer:
    tokenizer: Tokenizer
    losses: Callable[[Sequence[Sequence[int]]], list[Array]]  # of each token but a row's first

    def rows(self, texts: Iterable[str], *, ended: bool) -> list[list[int]]:
        """As in the blocks, a text comes after an end token."""
        rows = self.tokenizer.encode_batch(texts, add_bos=False, add_eos=ended)
        return [[self.tokenizer.eos_id, *row] for row in rows]


def evaluate(
    models: Sequence[Path], blocks: BlockFolder, validation: Sequence[Path], files: Sequence[Path]
) -> Scores:
    """`validation` are the story files of the build that has `blocks`. `files` hold pairs."""
    from topk_assets.models.network import Network

    texts = list(sample_texts(validation, _MOST_STORIES))
    if not texts:
        raise TopkError(
            f"{blocks.path.parent} has no validation story to score on.\n"
            "Build it with a higher val_frac (--val-frac)."
        )
    for model in models:
        if not (model / "config.json").is_file():
            raise TopkError(f"{model} is not a finished model. Make one with `topk train`.")
    folders = blocks.tokenizer_folder, *models
    tokenizers = [Tokenizer(folder) for folder in folders]
    lexicons = list(filter(None, map(lexicon_in, folders)))
    lexicon = reduce(_shared_words, lexicons) if lexicons else None
    pairs, offered = _pairs(files, texts, lexicon, tokenizers)

    def score(scorer: Scorer) -> Scores:
        return {"loss": _loss(scorer, texts), "pairs": _accuracy(scorer, pairs)}

    scored, baselines = [], Baselines(blocks)
    each_model = list(zip(models, tokenizers[1:], strict=True))
    for folder, tokenizer in track_each(each_model, "scoring", "models"):
        network, about = Network(folder), {"name": folder.name, "dataset": folder.name}
        if network.record:
            about |= network.record.model_dump(include={"dataset", "k", *network.record.run})
        scorer = Scorer(tokenizer, network.losses)
        about["tokenizer"] = fingerprint(scorer.rows(texts, ended=False))[:12]
        scored.append(about | score(scorer))
    return {
        "text": {
            "dataset": str(blocks.meta.get("dataset")).removeprefix("local/"),
            "stories": len(texts),
            "fingerprint": fingerprint(texts)[:12],
        },
        "pairs": {
            "scored": len(pairs),
            "in_files": offered,
            "fingerprint": fingerprint(pairs)[:12],
        },
        "models": scored,
        "baselines": {
            "unigram": score(Scorer(tokenizers[0], baselines.unigram_losses)),
            "bigram": score(Scorer(tokenizers[0], baselines.bigram_losses)),
        },
    }


def _shared_words(one: Lexicon, other: Lexicon) -> Lexicon:
    shared = {"forms": one.forms & other.forms, "names": one.names & other.names}
    return one.model_copy(update=shared)


def _pairs(
    files: Sequence[Path], texts: list[str], lexicon: Lexicon | None, tokenizers: list[Tokenizer]
) -> tuple[list[Pair], dict[str, int]]:
    """And how many each paradigm of the files has in all."""
    if files:
        offered = [pair for file in files for pair in read_pairs(file)]
        return list(fit_pairs(offered, lexicon)), Counter(pair.paradigm for pair in offered)

    def is_usable(pair: Pair) -> bool:
        """A sentence of more tokens loses under any model, so both must have as many."""
        is_even = all(len(t.encode(pair.good)) == len(t.encode(pair.bad)) for t in tokenizers)
        return is_even and not (lexicon and check(f"{pair.good} {pair.bad}", lexicon))

    return make_pairs(texts, is_usable), {}


def _loss(scorer: Scorer, texts: list[str]) -> Scores:
    """In nats. A placeholder is easier to guess than the word that it hides, so it counts apart."""
    rows = scorer.rows(texts, ended=True)
    losses = np.concatenate(scorer.losses(rows))
    is_hidden = np.concatenate(
        [
            _in_placeholders(scorer, text, len(row) - 1)
            for text, row in zip(texts, rows, strict=True)
        ]
    )
    shown = [PLACEHOLDER.sub("", text) for text in texts]
    words = sum(any(map(str.isalnum, word)) for text in shown for word in text.split())
    total = float(losses[~is_hidden].sum())
    hidden = sum(len(PLACEHOLDER.findall(text)) for text in texts)
    return {
        "per_token": total / int((~is_hidden).sum()),
        "per_word": total / max(words, 1),
        "per_byte": total / max(sum(len(text.encode()) for text in shown), 1),
        "per_placeholder": float(losses[is_hidden].sum()) / hidden if hidden else None,
        "per_token_with_placeholders": float(losses.mean()),
    }


def _in_placeholders(scorer: Scorer, text: str, tokens: int) -> Array:
    """By encoding the text up to each, since a tokenizer from elsewhere spells them in pieces."""
    edges = [edge for found in PLACEHOLDER.finditer(text) for edge in found.span()]
    at = [len(row) - 1 for row in scorer.rows((text[:edge] for edge in edges), ended=False)]
    is_hidden = np.zeros(tokens, np.bool_)
    for start, stop in zip(at[::2], at[1::2], strict=True):
        is_hidden[start:stop] = True
    return is_hidden


def _accuracy(scorer: Scorer, pairs: list[Pair]) -> Scores:
    """A pair is right if its good sentence is the likelier."""
    texts = list(dict.fromkeys(text for pair in pairs for text in (pair.good, pair.bad)))
    totals = map(np.sum, scorer.losses(scorer.rows(texts, ended=False)))
    losses = dict(zip(texts, totals, strict=True))
    right = Counter(p.paradigm for p in pairs if losses[p.good] < losses[p.bad] - _TIE)
    counts = Counter(pair.paradigm for pair in pairs)
    by_paradigm = {name: share_of(right[name], count) for name, count in counts.items()}
    return share_of(right.total(), len(pairs)) | {"paradigms": by_paradigm}


def share_of(right: int, count: int) -> Scores:
    """With Wilson's 95% interval."""
    if not count:
        return {"accuracy": None, "count": 0, "interval": None}
    middle, spread = right + _Z**2 / 2, _Z * math.sqrt(right * (1 - right / count) + _Z**2 / 4)
    interval = [min(max((middle + each) / (count + _Z**2), 0), 1) for each in (-spread, spread)]
    return {"accuracy": right / count, "count": count, "interval": interval}


class Baselines:
    """What counting alone achieves: a unigram and a bigram model of the train blocks.

    The unigrams add one to each count. The bigrams fall back on them, as by Witten and Bell.
    """

    def __init__(self, blocks: BlockFolder) -> None:
        self._size = size = blocks.vocab_size
        loader = BlockLoader(blocks, batch_size=1, labels="shifted")
        keys = [
            (batch["input_ids"] * size + batch["labels"])[batch["labels"] != IGNORED]
            for batch in islice(loader, max(_MOST_TOKENS // blocks.seq_len, 1))
        ]
        self._pairs, self._counts = np.unique(np.concatenate(keys), return_counts=True)
        before, after = np.divmod(self._pairs, size)
        uses = np.bincount(after, self._counts, size) + 1
        self._shares = uses / uses.sum()
        self._followed = np.bincount(before, self._counts, size)
        self._followers = np.maximum(np.bincount(before, minlength=size), 1)

    def unigram_losses(self, rows: Sequence[Sequence[int]]) -> list[Array]:
        return [-np.log(self._shares[np.array(row[1:])]) for row in rows]

    def bigram_losses(self, rows: Sequence[Sequence[int]]) -> list[Array]:
        return [self._bigram_losses(np.array(row[:-1]), np.array(row[1:])) for row in rows]

    def _bigram_losses(self, before: Array, after: Array) -> Array:
        keys = before * self._size + after
        at = np.searchsorted(self._pairs, keys) % len(self._pairs)
        seen, followers = self._counts[at] * (self._pairs[at] == keys), self._followers[before]
        shares = (seen + followers * self._shares[after]) / (self._followed[before] + followers)
        return np.asarray(-np.log(shares))
