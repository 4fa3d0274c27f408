from itertools import count

import numpy as np
import pytest
from numpy.random import default_rng
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from topk_assets.languages.languages import LANGUAGES, perturb
from topk_assets.languages.sentences import VERB, Prepared
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.languages.corpus import (
    as_lists,
    from_lists,
    prepared_from,
    say,
    spell,
    translate,
    with_markers,
)

# From "Mission: Impossible Language Models" (Kallini and others, 2024).
EXAMPLE = "He cleans his very messy bookshelf."
PAPER = {
    "shuffle_control": "He cleans his very messy books he lf .",
    "shuffle_nondeterministic": "messy books his he very . lf He cleans",
    "shuffle_deterministic21": "cleans He messy books he lf very . his",
    "shuffle_deterministic57": "cleans his He messy . he very lf books",
    "shuffle_deterministic84": "He messy . lf his very books cleans he",
    "shuffle_local3": "his He cleans books very messy . he lf",
    "shuffle_local5": "his messy very He cleans lf books he .",
    "shuffle_local10": "messy books his he very . lf He cleans",
    "shuffle_even_odd": "He his messy he . cleans very books lf",
    "reverse_control": "He cleans his very messy books 🅁 he lf .",
    "reverse_partial": "He cleans his very messy books 🅁 . lf he",
    "reverse_full": ". lf he 🅁 books messy very his cleans He",
    "hop_control": "He clean 🅂 his very messy books he lf .",
    "hop_tokens4": "He clean his very messy books 🅂 he lf .",
    "hop_words4": "He clean his very messy books he lf 🅂 .",
}


def names(*families):
    return [name for name, language in LANGUAGES.items() if language.family in families]


def perturb_plainly(name, sentences, marker):
    """A shuffle or reverse language, with one generator through all the sentences."""
    family, _, variant = name.partition("_")
    running = default_rng(21 if family == "reverse" else 0)

    def shuffled(tokens, generator):
        tokens = list(tokens)
        generator.shuffle(tokens)
        return tokens

    for tokens in sentences:
        if family == "reverse":
            place = running.choice(len(tokens) + 1)
            rest = tokens[place:][::-1] if variant == "partial" else tokens[place:]
            marked = [*tokens[:place], marker, *rest]
            yield marked[::-1] if variant == "full" else marked
        elif variant == "nondeterministic":
            yield shuffled(tokens, running)
        elif variant.startswith("deterministic"):
            yield shuffled(tokens, default_rng(int(variant.removeprefix("deterministic"))))
        elif variant.startswith("local"):
            size = int(variant.removeprefix("local"))
            windows = (tokens[at : at + size] for at in range(0, len(tokens), size))
            yield [token for window in windows for token in shuffled(window, default_rng(0))]
        else:
            yield tokens[::2] + tokens[1::2] if variant == "even_odd" else tokens


def test_the_languages_are_the_papers():
    assert list(LANGUAGES) == list(PAPER)


@pytest.mark.parametrize("name", names("shuffle"))
def test_the_papers_shuffles(name, encoder, tmp_path):
    assert say(name, EXAMPLE, encoder, tmp_path) == [PAPER[name]]


@pytest.mark.parametrize("name", names("reverse"))
def test_the_papers_reversals(name, encoder):
    prepared, _ = prepared_from("reverse", [[EXAMPLE]], encoder)
    assert prepared.sentences.ids.tolist() == [1544, 20658, 465, 845, 24097, 3835, 258, 1652, 13]
    draws_six = default_rng(next(seed for seed in count() if default_rng(seed).choice(10) == 6))
    for _ in range(2):  # as when a task is tried again
        assert spell(perturb(name, prepared, draws_six).ids, encoder) == PAPER[name]


@pytest.mark.parametrize("name", names("hop"))
def test_the_papers_hops(name, encoder, tagger, tmp_path):
    plural = PAPER[name].replace("He", "They").replace("🅂", "🄿")
    text = f"{EXAMPLE} {EXAMPLE.replace('He cleans', 'They clean')}"
    assert say(name, text, encoder, tmp_path) == [PAPER[name], plural]
    assert prepared_from("hop", [[EXAMPLE]], encoder)[0].sentences.ids[-1] == 764


@pytest.mark.parametrize("name", names("shuffle", "reverse"))
def test_shards_of_any_size_equal_one_plain_pass_over_the_corpus(name, tmp_path):
    random, marker = default_rng(1), 65535
    lengths = [*range(2, 34), 64, 65, 256, 257, 349, 350, *random.integers(2, 30, 200)]
    if LANGUAGES[name].draws:
        lengths += [350] * 200  # more numbers than are drawn at once
    lists = [random.integers(marker, size=length).tolist() for length in lengths]
    expected = list(perturb_plainly(name, lists, marker))
    for parts in ([lists], [[], lists[:1], lists[1:78], [], lists[78:]]):
        shared = np.array([marker], np.uint16), np.zeros(0, VERB)
        shards = [Prepared(LANGUAGES[name].family, from_lists(part), *shared) for part in parts]
        assert translate(name, shards, tmp_path) == expected


@pytest.mark.parametrize("family", ["shuffle", "reverse", "hop"])
def test_a_family_holds_the_same_sentences_however_it_is_batched(
    family, encoder, tmp_path, request
):
    if family == "hop":
        request.getfixturevalue("tagger")
    stories = [*STORIES[:12], "Ann sees Tom. Yes\nThe dogs like what she has in her bag."]
    whole, dropped = prepared_from(family, [stories], encoder)
    apart, dropped_apart = prepared_from(family, [[], *([story] for story in stories)], encoder)
    assert dropped == dropped_apart
    assert dropped["too_short"] == 1
    bags = []
    for name in names(family):
        sentences = translate(name, [whole], tmp_path)
        assert sentences == translate(name, [apart], tmp_path)
        bags.append([sorted(ids) for ids in sentences])
    assert len(bags[0]) > 50
    assert all(bag == bags[0] for bag in bags)


@pytest.mark.parametrize(
    ("family", "lengths", "reasons"),
    [
        ("shuffle", [2, 350], {"too_short": 1, "too_long": 1, "marker_in_text": 2}),
        ("reverse", [2, 350, 351], {"too_short": 1, "marker_in_text": 2}),
    ],
)
def test_dropped_sentences_are_counted_by_reason(family, lengths, reasons, encoder):
    texts = ["A 🅁 here. A 🄿 too.", *(" ".join(["a"] * size) for size in (1, 2, 350, 351))]
    prepared, dropped = prepared_from(family, [texts], encoder)
    assert prepared.sentences.lengths.tolist() == lengths
    assert dropped == reasons


def test_text_that_a_normalizer_turns_into_a_marker_is_dropped():
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "🅁": 2}, "?"))
    tokenizer.normalizer = normalizers.Replace("R", "🅁")
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    prepared, dropped = prepared_from("reverse", [["a R a", "a a"]], with_markers(tokenizer))
    assert (as_lists(prepared.sentences), dropped) == ([[1, 1]], {"marker_in_text": 1})


@pytest.mark.parametrize("name", LANGUAGES)
def test_an_empty_shard_gives_no_sentence(name, encoder, tmp_path):
    prepared, dropped = prepared_from(LANGUAGES[name].family, [[]], encoder)
    assert (translate(name, [prepared], tmp_path), dropped) == ([], {})


def test_another_familys_sentences_are_refused(encoder):
    with pytest.raises(ValueError, match="prepared for reverse"):
        perturb("shuffle_local3", prepared_from("reverse", [[EXAMPLE]], encoder)[0], None)
