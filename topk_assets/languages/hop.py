"""The hop family: a verb's agreement becomes a marker, at the verb or some way after it.

spaCy finds the finite third-person present verbs. Each sentence is a document of its own, so its
neighbours cannot change its tags. The tag VBZ settles a singular verb. A plural one needs its
subject, so only sentences that may hold one are parsed, and only the verbs found are lemmatized.
Most of the time goes into the matrix products of the tagger's network.
"""

import importlib.util
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.engine.patterns import CLITICS, placeholder_pattern
from topk_assets.engine.texts import Array, as_texts, compiled
from topk_assets.languages.sentences import VERB, Prepared, Sentences, TextEncoder

HOPS = 4
_REJOINED = {"n't", *CLITICS} - {"'d"}

MODEL = "en_core_web_sm"
_BATCH = 128

_PLACEHOLDER = re.compile(f"({placeholder_pattern()})")
# The model never saw a placeholder, so it reads a word in its place.
_STAND_INS = {"UNK": "blick", "NAME": "Tom", "NUM": "two"}
_NOT_CONTRACTIONS = {"id", "Id", "wed", "Wed"}  # spaCy would read I'd and we'd

_LEMMAS = {
    **dict.fromkeys(["is", "are", "'s", "'re", "s", "re", "ai"], "be"),
    **dict.fromkeys(["has", "'ve", "ve"], "have"),
    "does": "do",
}
# Participles that make 's a form of have, with no object: after any subject, or after a person.
_NEVER_PASSIVE = re.compile(
    "arrived|become|been|begun|come|died|disappeared|fallen|gone|got|gotten|had|happened|lived"
    "|risen|slept"
)
_SELDOM_PASSIVE = re.compile(
    "agreed|changed|decided|eaten|escaped|failed|flown|forgotten|grown|heard|learned|learnt|left"
    "|moved|played|promised|returned|run|said|spoken|started|stopped|tried|waited|walked|wanted"
    "|won|worked|written"
)
_OBJECT_TAGS = {"CD", "DT", "NN", "NNP", "NNS", "PDT", "PRP", "PRP$"}
_SUBJECTS = {"nsubj", "nsubjpass", "csubj", "expl"}
_AUXILIARIES = {"aux", "auxpass"}
_NOT_THIRD_PERSON = {"i", "me", "we", "us", "you", "ya", "y'", "ye", "thou", "'s"}
_SINGULAR = {"he", "she", "it", "this"}


class Tagged(NamedTuple):
    words: list[str]  # with each verb found replaced by its lemma
    plural_at: dict[int, bool]  # for the position of each of those verbs, in order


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


def encode(
    tagged: Iterable[Tagged], tokenizer: TextEncoder
) -> tuple[Sentences, Array, dict[str, Array]]:
    """The rejoined sentences, their verbs, and by reason the sentences that cannot stay.

    A marker's place among the words becomes a place among the tokens by encoding the text before
    it. That needs no offsets from the tokenizer, and costs two short rows a verb.
    """
    texts, prefixes, found, stuck = [], [], [], []
    for number, (words, plural_at) in enumerate(tagged):
        groups, group_of = _join_clitics(words)
        text = " ".join(groups)
        texts.append(text)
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
        if groups and _fold(word) in _REJOINED:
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


def tagger_version() -> str:
    """For fingerprints. Fails like `tag` if something is missing, but loads nothing."""
    if importlib.util.find_spec("spacy") is None:
        raise missing_extra("A hop language", "spacy")
    if importlib.util.find_spec(MODEL) is None:
        raise TopkError(
            f"A hop language needs spaCy's English model, {MODEL}.\n"
            f"Run: python -m spacy download {MODEL}\n"
            f"In a conda environment: conda install -c conda-forge spacy-model-{MODEL}"
        )
    return f"spacy {metadata.version('spacy')}, {MODEL} {metadata.version(MODEL)}"


def tag(sentences: Sequence[str]) -> list[Tagged]:
    """A sentence that repeats is read once."""
    distinct, tagged = list(dict.fromkeys(sentences)), dict[str, Tagged]()
    for start in range(0, len(distinct), _BATCH):
        batch = distinct[start : start + _BATCH]
        tagged.update(zip(batch, _tag_batch(batch), strict=True))
    return [tagged[sentence] for sentence in sentences]


def _tag_batch(sentences: list[str]) -> list[Tagged]:
    nlp = _pipeline()
    read = [_read(nlp, sentence) for sentence in sentences]
    docs = list(nlp.pipe((doc for _, doc in read), disable=["parser", "lemmatizer"]))
    present = [list(filter(_may_be_present, doc)) for doc in docs]
    unclear = [verbs[0].doc for verbs in present if any(verb.tag_ != "VBZ" for verb in verbs)]
    list(nlp.get_pipe("parser").pipe(unclear))  # in place
    tagged = []
    for (words, _), verbs in zip(read, present, strict=True):
        plural_at = {}
        for verb in verbs:
            if _agrees(verb, words):
                words[verb.i], plural_at[verb.i] = _lemma(nlp, verb), verb.tag_ != "VBZ"
        tagged.append(Tagged(words, plural_at))
    return tagged


def _fold(word: str) -> str:
    return word.lower().replace("’", "'")


@cache
def _pipeline() -> Any:
    tagger_version()
    import spacy
    from thinc.api import use_ops

    with use_ops("numpy", use_blis=False):  # NumPy's own products are up to three times as fast
        nlp = spacy.load(MODEL, exclude=["ner", "senter", "attribute_ruler"])
    rules = nlp.tokenizer.rules
    nlp.tokenizer.rules = {word: rules[word] for word in rules if word not in _NOT_CONTRACTIONS}
    return nlp


def _read(nlp: Any, sentence: str) -> tuple[list[str], Any]:
    """The words as written, and the document that the model reads."""
    from spacy.tokens import Doc

    pieces = _PLACEHOLDER.split(" ".join(sentence.split()))
    if len(pieces) == 1:
        doc = nlp.tokenizer(pieces[0])
        return [token.text for token in doc], doc
    words, read, spaces = [], [], []
    for at in range(0, len(pieces), 4):
        for token in nlp.tokenizer(pieces[at].lstrip()):
            words.append(token.text)
            read.append(token.text)
            spaces.append(bool(token.whitespace_))
        if at + 1 < len(pieces):
            placeholder, kind, _, following = pieces[at + 1 : at + 5]
            words.append(placeholder)
            read.append(_STAND_INS[kind])
            spaces.append(following.startswith(" "))
    return words, Doc(nlp.vocab, read, spaces)


def _may_be_present(token: Any) -> bool:
    tag = token.tag_
    if tag == "VB":  # `open` in `They go and open it` often gets this tag
        return token.i > 0 and token.nbor(-1).tag_ not in ("TO", "MD") and token.lower_ != "be"
    return tag in ("VBP", "VBZ")


def _agrees(verb: Any, words: list[str]) -> bool:
    """Is this word, tagged as a present verb, really one in the third person?"""
    word = _fold(verb.text)
    if words[verb.i] != verb.text or not word.lstrip("'").isalpha():
        return False  # a placeholder has no lemma, and neither has a symbol
    if verb.tag_ == "VBZ":
        is_let_us = word == "'s" and verb.i > 0 and verb.nbor(-1).lower_ == "let"
        return (word.endswith("s") or word == "ai") and not is_let_us
    if word in ("am", "'m") or not _is_finite(verb):
        return False
    subjects = _subjects(verb)
    if any(_fold(word.text) in _NOT_THIRD_PERSON for word in subjects):
        return False
    if any(word.i == verb.i - 2 and word.nbor().text == "," for word in subjects):
        return False  # Tom, don't go
    if len(subjects) == 1 and word not in ("are", "'re"):
        return not _is_singular(subjects[0], words)  # `Tom put it down` is mistagged as present
    return bool(subjects)  # without a subject it is an imperative


def _is_finite(verb: Any) -> bool:
    """Not `have` in `They could play and have fun`, nor `run` in `I saw them run`."""
    chain = [verb]  # and the verbs whose subject it shares
    while verb.dep_ == "conj" and not any(child.dep_ in _SUBJECTS for child in verb.children):
        verb = verb.head
        chain.append(verb)
    helpers = [child for each in chain for child in each.children if child.dep_ == "aux"]
    if chain[0].tag_ == "VBP":
        return not any(helper.tag_ == "MD" or helper.head == chain[0] for helper in helpers)
    return not helpers and (verb.tag_ == "VBP" or (verb.tag_, verb.dep_) == ("VB", "ROOT"))


def _subjects(verb: Any) -> list[Any]:
    """The words that the verb agrees with: both of `Tom and I`, and the `you` of `you who`."""
    if verb.dep_ in _AUXILIARIES:
        verb = verb.head
    while not (found := [child for child in verb.children if child.dep_ in _SUBJECTS]):
        if verb.dep_ != "conj":
            return []
        verb = verb.head
    subject = found[-1]
    if verb.dep_ == "relcl" and subject.tag_ in ("WP", "WDT"):
        subject = verb.head
    beside = [child for child in subject.lefts if child.tag_ == "PRP"]  # you two
    return [subject, *subject.conjuncts, *beside]


def _is_singular(subject: Any, words: list[str]) -> bool:
    if words[subject.i].startswith("<UNK") or any(word.lower_ == "of" for word in subject.rights):
        return False  # `a lot of birds` is plural
    return subject.tag_ in ("NN", "NNP") or subject.lower_ in _SINGULAR


def _lemma(nlp: Any, verb: Any) -> str:
    word = _fold(verb.text)
    if word == "'s" and _is_perfect(verb):
        return "have"
    if word in _LEMMAS or verb.tag_ != "VBZ":
        return _LEMMAS.get(word, word)
    verb.pos_ = "VERB"
    return str(nlp.get_pipe("lemmatizer").lemmatize(verb)[0])


def _is_perfect(clitic: Any) -> bool:
    """`He's eaten` and `it's broken the cup`, but not `it's broken` or `she's called Sue`."""
    rest = [token for token in clitic.doc[clitic.i + 1 :] if token.tag_ != "RB"]
    subject = clitic.nbor(-1).lower_ if clitic.i else ""
    if rest[1:] and rest[0].tag_ in ("PRP", "NNP") and subject in ("how", "what", "where", "why"):
        subject = rest.pop(0).lower_
    if not rest:
        return False
    verb, after = rest[0].lower_, rest[1:2]
    if _NEVER_PASSIVE.fullmatch(verb):
        return bool(rest[0].nbor(-1).lower_ != "all")  # it's all gone
    if rest[0].tag_ not in ("VBN", "VBD") or any(token.lower_ == "by" for token in after):
        return False
    if after and after[0].tag_ in _OBJECT_TAGS and after[0].lower_ not in ("every", "today"):
        return verb not in ("called", "considered", "named", "painted", "spelled")
    is_thing = subject in ("it", "that", "there", "what")
    return not is_thing and bool(_SELDOM_PASSIVE.fullmatch(verb))
