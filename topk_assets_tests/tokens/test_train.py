import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import as_texts
from topk_assets.tokens import encode, train
from topk_assets.tokens.byte_level import END, placeholder_tokens
from topk_assets.tokens.encode import evaluate
from topk_assets.tokens.files import TokenizerFiles
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.strategies import texts

RESERVED = [END, *placeholder_tokens({"UNK": 2})]


def train_on(corpus, size):
    added = [AddedToken(token, special=True, normalized=False) for token in RESERVED]
    return train.train_bpe(train.count_chunks(as_texts([text]) for text in corpus), size, added)


@given(st.lists(texts | st.text("ab \n", max_size=40), max_size=10), st.integers(261, 400))
def test_the_model_is_the_one_that_tokenizers_trains(corpus, size):
    judge = Tokenizer(models.BPE())
    judge.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=RESERVED,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    judge.train_from_iterator(corpus, trainer)
    ours, theirs = json.loads(train_on(corpus, size).to_str()), json.loads(judge.to_str())
    assert (ours["model"], ours["added_tokens"]) == (theirs["model"], theirs["added_tokens"])


def test_counts_survive_a_crowded_table(monkeypatch):
    whole = train.count_chunks([as_texts(STORIES)]).to_dict()
    monkeypatch.setattr(train, "CROWDED", 100)
    assert train.count_chunks(as_texts([story]) for story in STORIES).to_dict() == whole


def test_a_vocabulary_too_small_for_the_bytes_is_refused():
    with pytest.raises(TopkError, match=r"vocab_size .* 261 or more"):
        train_on(STORIES, 200)


@pytest.fixture(scope="module")
def files():
    return TokenizerFiles(train_on(STORIES, 600).to_str(), END)


@pytest.mark.parametrize("fast", [True, False])
def test_the_stream_is_each_document_and_one_end_token(files, monkeypatch, fast):
    if fast:
        pytest.importorskip("gigatoken")
    monkeypatch.setattr(encode, "has_gigatoken", lambda: fast)
    encoder, judge = encode.Encoder(files), Tokenizer.from_str(files.model)

    @given(st.lists(texts, min_size=1, max_size=20))
    def compare(batch):
        ids, lengths = encoder.encode_with_ends(as_texts(batch))
        assert ids.dtype == np.uint16 and ids[-1] == 0
        documents = np.split(ids, np.flatnonzero(ids == 0) + 1)[:-1]
        assert lengths.tolist() == [*map(len, documents)]
        for text, document in zip(batch, documents, strict=True):
            assert judge.decode(document.tolist(), skip_special_tokens=False) == text + END
            assert END in text or document[:-1].tolist() == judge.encode(text).ids

    compare()


def test_an_encoder_that_disagrees_with_tokenizers_is_an_error(files, monkeypatch):
    pytest.importorskip("gigatoken")
    monkeypatch.setattr(encode.Encoder, "_encode_quickly", lambda *_: (np.arange(9), [9]))
    with pytest.raises(TopkError, match="different ids"):
        encode.Encoder(files).check(as_texts(["The dog ran."]))


def test_evaluation_counts_texts_that_do_not_come_back(files, monkeypatch):
    monkeypatch.setattr(encode, "has_gigatoken", lambda: False)
    lossy = Tokenizer.from_str(files.model)
    lossy.normalizer = normalizers.Lowercase()
    encoder = encode.Encoder(TokenizerFiles(lossy.to_str(), END))
    assert evaluate(encoder, ["the dog", "The dog"], [])["roundtrip_exact"] == "1/2"


def test_the_rarest_words_are_dropped_but_no_placeholder(monkeypatch):
    monkeypatch.setattr(train, "MOST_CHUNKS", 2)
    counted = train.count_chunks([as_texts([" a b c c <UNK_99>."])])
    assert counted.to_dict() == {" a": 1, " c": 2, " <UNK_99>.": 1} and not counted.is_complete


def test_text_without_spaces_is_counted_within_a_number_of_bytes(monkeypatch):
    monkeypatch.setattr(train, "MOST_BYTES", 250)
    counted = train.count_chunks(as_texts([letter * 100, " the"]) for letter in "abcdef")
    assert counted.to_dict() == {"a" * 100: 1, " the": 6, "b" * 100: 1}
