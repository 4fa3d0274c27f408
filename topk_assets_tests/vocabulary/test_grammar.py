"""`Lexicon.grammar()`, as llguidance and llama.cpp read it."""

import random
import re
from types import SimpleNamespace

import httpx2
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import check
from topk_assets.engine.texts import as_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.lexicon import with_symbols
from topk_assets.vocabulary.rewriter import Rewriter
from topk_assets_tests.vocabulary.lexicons import chosen_from, lexicon_of

llguidance = pytest.importorskip("llguidance")

FORMS = "a i do dog dogs can will he x-ray o'clock café isn't b2 mr. 1,000 straße e\u0301"
LEXICON = with_symbols(lexicon_of(FORMS, ["Tom", "McCoy", "Jo-Ann"]), "&\\_<>#^🙂\u0301")
END = 256


class Bytes(SimpleNamespace):
    def __call__(self, text):
        return list(text)


def matcher_for(lexicon, **options):
    tokens = [*(bytes([byte]) for byte in range(256)), b"<end>"]
    wrapped = llguidance.TokenizerWrapper(Bytes(tokens=tokens, eos_token_id=END, bos_token_id=None))
    grammar = llguidance.grammar_from("gbnf", lexicon.grammar(**options))
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer(wrapped), grammar)
    assert not matcher.get_error()
    return matcher


def accepts(matcher, text):
    matcher.reset()
    tokens = list(text.encode())
    return matcher.try_consume_tokens(tokens) == len(tokens) and matcher.is_accepting()


WORDS, PLACEHOLDERS = matcher_for(LEXICON), matcher_for(LEXICON, placeholders=True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "A dog. DOGS do!\n\nI can't, Tom won’t; he'll do. He cannot. DON'T!",
        "\"Tom's dog,\" “McCoy’s x-ray” (Jo-Ann) [TOM] ‘a’ 'a' dogs' dog-dog dog--dog dog—dog…",
        "3 dogs, 12.50, $5, 21st, 1990s, 3-dog, 50%, 1/2, 3:15, 1,000",
        "a o'clock Café isn't b2 Straße & \\ # ^ 🙂",
    ],
)
def test_accepts_ordinary_text(text):
    assert accepts(WORDS, text) and accepts(PLACEHOLDERS, text)


@pytest.mark.parametrize(
    "text",
    [
        *("cat", "dogdog", "dOg", "tom", "Mccoy", "dog'dog", "dog’a", "x-ray-dog", "ray", "mr."),
        *("12345", "1.234", "1.5.5", "2,000", "3dog", "dog3", "shouldn't", "a + a", "dog\u0301"),
    ],
)
def test_refuses_what_fails_the_check(text):
    assert check(text, LEXICON) and not accepts(PLACEHOLDERS, text)


def test_placeholders_are_off_by_default():
    text = "<NAME_1>'s <UNK_12>s <UNK_2>ed <NUM_1>-dog"
    assert accepts(PLACEHOLDERS, text) and not accepts(WORDS, text)


def test_an_empty_lexicon_leaves_numbers_and_symbols():
    matcher = matcher_for(lexicon_of(""))
    assert accepts(matcher, "1, 2!") and not accepts(matcher, "a")


@settings(max_examples=60)
@given(st.sets(st.text("abAsß1'’-.,\u0301", max_size=4), max_size=8), st.integers())
def test_whatever_it_accepts_passes_the_check(words, seed):
    """A random walk through the grammar, checked wherever it could end."""
    odd = lexicon_of({word.lower() for word in words}, words)
    lexicon = LEXICON if seed % 2 else odd
    matcher, chance, text = matcher_for(lexicon, placeholders=True), random.Random(seed), b""
    ends = []
    for _ in range(400):
        allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)).tolist()
        if END in allowed:
            allowed.remove(END)
            ends.append(text.decode().rsplit(" ", 1)[-1])
        # Words and what joins them are where the faults would be.
        weights = [8 if byte in b"'-.,\xe2\x80\x99" else 1 for byte in allowed]
        [byte] = chance.choices(allowed, weights)
        assert matcher.consume_token(byte)
        text += bytes([byte])
    assert len(ends) > 50 and not check(" ".join(ends), lexicon)


def made_up(count):
    """Words that no model would write unasked. A third go on from the word `un`."""
    chance, words = random.Random(0), {"un"}
    while len(words) < count:
        stem = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 6)))
        words.add(chance.choice(["", "", "un"]) + stem)
    return lexicon_of({word + ending for word in words for ending in ("", "s", "ed")})


def test_a_large_lexicon_keeps_every_word():
    lexicon = made_up(1000)
    matcher = matcher_for(lexicon)
    assert accepts(matcher, " ".join(lexicon.forms)) and not accepts(matcher, "u")


@pytest.mark.slow
@pytest.mark.parametrize("count", [300, 10_000])
def test_llama_cpp_stays_inside(llama_server, count):
    lexicon = with_symbols(made_up(count), "\\^🙂")

    def strays_and_words(**grammar):
        request = {"prompt": "Once upon a time there was a", "n_predict": 32, "seed": 0, **grammar}
        reply = httpx2.post(f"{llama_server}/completion", json=request, timeout=300)
        assert reply.is_success, reply.text
        text = reply.json()["content"].rpartition(" ")[0]  # the limit may cut the last word
        return check(text, lexicon), set(re.findall(r"\w+", text.lower())) & lexicon.forms

    strays, words = strays_and_words(grammar=lexicon.grammar())
    assert words and not strays
    assert strays_and_words()[0]


@pytest.mark.slow
def test_accepts_nearly_all_real_stories(shared):
    table = pq.read_table(shared / "data" / "tinystories-gpt4" / "train.parquet")
    texts = table["text"].to_pylist()[:2000]
    lexicon = chosen_from(*texts, k=1000)
    stories = Rewriter(lexicon, VocabularySpec()).rewrite(as_texts(texts)).stories["text"]
    matcher = matcher_for(lexicon, placeholders=True)
    accepted = [accepts(matcher, story) for story in stories.to_pylist()]
    assert len(accepted) > 1000 and np.mean(accepted) > 0.99
