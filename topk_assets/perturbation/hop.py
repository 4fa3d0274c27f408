"""The hop family: a verb's agreement becomes a marker, at the verb or some way after it.

A marker's place among the words becomes a place among the tokens by encoding the text before it.
That needs no offsets from the tokenizer, and costs two short rows a verb.
"""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from topk_assets.perturbation.prepared import VERB, Prepared
from topk_assets.perturbation.sentences import Sentences, TextEncoder
from topk_assets.perturbation.verbs import Tagged, plain
from topk_assets.text.columns import Array, as_texts, compiled

HOPS = 4
_CLITICS = frozenset({"n't", "'ll", "'s", "'re", "'ve", "'m"})


def control(prepared: Prepared) -> Sentences:
    return _mark(prepared, "after_verb")


def words4(prepared: Prepared) -> Sentences:
    return _mark(prepared, "after_words")


def tokens4(prepared: Prepared) -> Sentences:
    marked, verbs = control(prepared), prepared.verbs
    owners = verbs["sentence"]
    positions = prepared.sentences.starts[owners] + verbs["after_verb"] + np.arange(len(verbs))
    _carry(marked.ids, positions, marked.ends[owners])
    return marked


def encode(
    tagged: Iterable[Tagged], tokenizer: TextEncoder
) -> tuple[Sentences, Array, dict[str, Array]]:
    """The rejoined sentences, their verbs, and by reason the sentences that cannot stay."""
    texts, prefixes, found, stuck = [], [], [], []
    for number, (words, plural_at) in enumerate(tagged):
        groups, group_of = _join_clitics(words)
        texts.append(text := " ".join(groups))
        if not plural_at:
            continue
        ends = list(accumulate((len(group) + 1 for group in groups), initial=-1))[1:]
        counted = [at for at, group in enumerate(groups) if any(map(str.isalnum, group))]
        for verb, is_plural in plural_at.items():
            following = [at for at in counted if at > group_of[verb]]
            if len(following) < HOPS:
                stuck.append(number)
            else:
                found.append((number, is_plural, 0, 0))
                prefixes += [text[: ends[group_of[verb]]], text[: ends[following[HOPS - 1]]]]

    sentences = Sentences(*tokenizer.encode(as_texts(texts)))
    before = Sentences(*tokenizer.encode(as_texts(prefixes)))
    verbs = np.array(found, VERB)
    verbs["after_verb"], verbs["after_words"] = before.lengths.reshape(-1, 2).T
    owners = np.repeat(verbs["sentence"], 2)
    unfit = {
        "verb_cannot_hop": np.array(stuck, np.int64),
        "token_spans_words": owners[_differ(before, sentences, owners)],
    }
    return sentences, verbs, unfit


def _join_clitics(words: list[str]) -> tuple[list[str], list[int]]:
    """Each word with its clitics, and the group that each word went to."""
    groups: list[str] = []
    group_of = []
    for word in words:
        if groups and plain(word) in _CLITICS:
            groups[-1] += word
        else:
            groups.append(word)
        group_of.append(len(groups) - 1)
    return groups, group_of


def _differ(prefixes: Sentences, sentences: Sentences, owners: Array) -> Array:
    """The prefixes whose ids are not the first ids of their sentence."""
    shifts = np.repeat(sentences.starts[owners] - prefixes.starts, prefixes.lengths)
    same = prefixes.ids == sentences.ids.take(np.arange(len(shifts)) + shifts, mode="clip")
    too_long = np.flatnonzero(prefixes.lengths > sentences.lengths[owners])
    return np.append(prefixes.owners(np.flatnonzero(~same)), too_long)


def _mark(prepared: Prepared, place: str) -> Sentences:
    verbs = prepared.verbs
    markers = prepared.markers[verbs["is_plural"]]
    return prepared.sentences.insert(verbs["sentence"], verbs[place], markers)


@compiled
def _carry(ids: Array, positions: Array, ends: Array) -> None:
    """From the right, so that a later verb's marker counts as a token."""
    for verb in range(len(positions) - 1, -1, -1):
        for at in range(positions[verb], min(positions[verb] + HOPS, ends[verb] - 1)):
            ids[at], ids[at + 1] = ids[at + 1], ids[at]
