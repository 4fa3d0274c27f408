"""The text and the minimal pairs on which all models are scored, and one model's marks on them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.models.baselines import Baselines
from topk_assets.models.intervals import mean_of_shares, share_of
from topk_assets.models.pairs import Pair, balance, fit_pairs, inside_of, make_pairs
from topk_assets.models.seen import unseen_texts
from topk_assets.tokens.blocks import BlockFolder
from topk_assets.tokens.byte_level import PLACEHOLDER
from topk_assets.tokens.tokenizer import Tokenizer
from topk_assets.vocabulary.lexicon import Lexicon, lexicon_in

Scores = dict[str, Any]  # as scores.json has them
Losses = Callable[[Sequence[Sequence[int]]], list[Array]]  # of each token but a row's first

_MOST_STORIES = 2000
_TIE = 1e-4  # in nats. A smaller difference may be rounding.


class Exam:
    """Making one refuses whatever cannot be scored, and needs no trained model."""

    def __init__(
        self,
        blocks: BlockFolder,
        validation: Sequence[Path],
        offered: Sequence[Pair],
        others: Sequence[Path],
    ) -> None:
        """`others` are the folders of the models, or of the tokenizers that they will have."""
        self.unseen = unseen_texts(validation, others, _MOST_STORIES)
        self.texts = self.unseen.texts
        if self.unseen.left_out and not self.texts:
            raise TopkError(
                f"The models trained on all {self.unseen.left_out:,} validation stories of "
                f"{blocks.path.parent}.\nScore them on a build with the split of their own data."
            )
        if not self.texts:
            raise TopkError(
                f"{blocks.path.parent} has no validation story to score on.\n"
                "Build it with a higher val_frac (--val-frac)."
            )
        shown = [PLACEHOLDER.sub("", text) for text in self.texts]
        self.words = sum(any(map(str.isalnum, word)) for text in shown for word in text.split())
        self.bytes = np.bincount(self.unseen.stories, [len(text.encode()) for text in shown])

        folders = blocks.tokenizer_folder, *others
        self.tokenizers = [Tokenizer(folder) for folder in folders]
        lexicons = list(filter(None, map(lexicon_in, folders)))
        self.lexicon = reduce(_shared_words, lexicons) if lexicons else None
        self.baselines = Baselines(blocks)
        fitting = self._fitting_pairs(offered)
        self.in_files = Counter(pair.paradigm for pair in offered)
        self.fitting = Counter(pair.paradigm for pair in fitting)
        rows = PairRows(self.tokenizers[0], fitting)
        by_frequency = right_of(rows.totals(self.baselines.unigram_losses))
        self.pairs, self.left_out = balance(dict(zip(fitting, by_frequency, strict=True)))
        self.paradigms = np.array([pair.paradigm for pair in self.pairs], str)

    def _fitting_pairs(self, offered: Sequence[Pair]) -> list[Pair]:
        """Each once. New names make copies, which would pass for more evidence."""
        if not offered:
            is_inside = inside_of(self.lexicon)
            made = make_pairs(self.texts, lambda pair: is_inside(pair) and self._is_even(pair))
            return list(dict.fromkeys(made))
        fitting = list(dict.fromkeys(fit_pairs(offered, self.lexicon)))
        if not fitting:
            raise TopkError(
                f"None of the {len(offered):,} minimal pairs fits the vocabulary.\n"
                "Use a larger k, or other pairs. Without any, pairs are made from the stories."
            )
        return fitting

    def _is_even(self, pair: Pair) -> bool:
        """A sentence of more tokens loses under any model, so both must have as many."""
        return all(len(t.encode(pair.good)) == len(t.encode(pair.bad)) for t in self.tokenizers)


def _shared_words(one: Lexicon, other: Lexicon) -> Lexicon:
    shared = {"forms": one.forms & other.forms, "names": one.names & other.names}
    return one.model_copy(update=shared)


def _rows(tokenizer: Tokenizer, texts: Iterable[str], *, ended: bool) -> list[list[int]]:
    """As in the blocks, a text comes after an end token."""
    rows = tokenizer.encode_batch(texts, add_bos=False, add_eos=ended)
    return [[tokenizer.eos_id, *row] for row in rows]


class PairRows:
    def __init__(self, tokenizer: Tokenizer, pairs: Sequence[Pair]) -> None:
        places: dict[str, int] = {}
        at = [places.setdefault(text, len(places)) for p in pairs for text in (p.good, p.bad)]
        self._at, self.rows = np.array(at, int), _rows(tokenizer, places, ended=False)

    def totals(self, losses: Losses) -> Array:
        """For each pair, the loss of its good sentence and of its bad one."""
        totals = np.array([each.sum() for each in losses(self.rows)])
        return np.asarray(totals[self._at]).reshape(-1, 2)


def right_of(totals: Array) -> Array:
    """1 where the good sentence is the likelier. A tie is worth as much as a guess."""
    lead = totals[:, 1] - totals[:, 0]
    return np.where(abs(lead) <= _TIE, 0.5, lead > 0)


class Marks(NamedTuple):
    scores: Scores  # `loss` and `pairs`
    of_stories: Array  # each one's loss, without its placeholders
    of_pairs: Array  # as `PairRows.totals`


class Sitting:
    """The exam in one tokenizer's ids, which serve a model and all its checkpoints."""

    def __init__(self, exam: Exam, tokenizer: Tokenizer) -> None:
        self._exam, self._pairs = exam, PairRows(tokenizer, exam.pairs)
        self.rows = _rows(tokenizer, exam.texts, ended=True)
        sizes = [len(row) - 1 for row in self.rows]
        self.tokens = sum(sizes) + sum(len(row) - 1 for row in self._pairs.rows)
        self._stories = np.repeat(exam.unseen.stories, sizes)
        hidden = map(partial(_in_placeholders, tokenizer), exam.texts, self.rows)
        self._is_hidden = np.concatenate(list(hidden))
        self._placeholders = sum(len(PLACEHOLDER.findall(text)) for text in exam.texts)

    def mark(self, losses: Losses) -> tuple[Marks, Array]:
        """And the loss of each token of `rows`, but for each row's first."""
        of_tokens, of_pairs = np.concatenate(losses(self.rows)), self._pairs.totals(losses)
        scores = {"loss": self._loss(of_tokens), "pairs": self._accuracy(right_of(of_pairs))}
        of_stories = np.bincount(self._stories, of_tokens * ~self._is_hidden)
        return Marks(scores, of_stories, of_pairs), of_tokens

    def _loss(self, losses: Array) -> Scores:
        """In nats. A placeholder is easier to guess than its word, so it counts apart."""
        shown, hidden = losses[~self._is_hidden], losses[self._is_hidden]
        total = float(shown.sum())
        return {
            "per_token": total / len(shown),
            "per_word": total / max(self._exam.words, 1),
            "per_byte": total / max(int(self._exam.bytes.sum()), 1),
            "per_placeholder": float(hidden.sum()) / self._placeholders if len(hidden) else None,
            "per_token_with_placeholders": float(losses.mean()),
        }

    def _accuracy(self, right: Array) -> Scores:
        names = self._exam.paradigms
        shares = {name: share_of(right[names == name]) for name in np.unique(names).tolist()}
        counted = [share for name, share in shares.items() if name not in self._exam.left_out]
        return mean_of_shares(counted) | {"paradigms": shares}


def _in_placeholders(tokenizer: Tokenizer, text: str, row: Sequence[int]) -> Array:
    """Which tokens of the text's row, after the first, spell a placeholder."""
    found, ids = list(PLACEHOLDER.finditer(text)), np.array(row[1:])
    alone = tokenizer.encode("".join(each[0] for each in found), add_bos=False)
    is_hidden = np.isin(ids, alone)
    if len(alone) == len(found) and ids[is_hidden].tolist() == alone:
        return is_hidden
    # A tokenizer from elsewhere spells them in pieces, so the text up to each is encoded.
    openings = (text[:edge] for each in found for edge in each.span())
    at = [len(opening) - 1 for opening in _rows(tokenizer, openings, ended=False)]
    is_hidden[:] = False
    for start, stop in zip(at[::2], at[1::2], strict=True):
        is_hidden[start:stop] = True
    return is_hidden
