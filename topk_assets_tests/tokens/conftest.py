"""One real build of each kind, shared by the tests of this folder."""

import importlib.util
import io
import json
import pickle
from functools import cache

import pytest
import sentencepiece
import tiktoken
from tiktoken_ext.openai_public import r50k_pat_str
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from topk_assets.tokens.byte_level import END, unspell
from topk_assets_tests.helpers import STORIES, build, write_jsonl

TRAINED = ("bpe", "word", "rustbpe")
KINDS = (*TRAINED, "bytes", "tiktoken", "huggingface", "sentencepiece")
AWKWARD = "'The dog's mum can't SEE it,' said Tom.\n\n\"NO!\" 'so he RAN,  at 12 o'clock."
FAR = 70_000  # an id that needs 32 bits


def gpt2_encoding(folder, size, special):
    """GPT-2's first tokens, as tiktoken would hold them."""
    vocab = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    ranks = {unspell(token): n for token, n in vocab.items() if n < size}
    return tiktoken.Encoding(
        "small", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special
    )


def train_pieces(**options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(STORIES),
        model_writer=(model := io.BytesIO()),
        **{"vocab_size": 500, "model_type": "bpe", "byte_fallback": True} | options,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def unigram(path):
    """Like T5's: its own vocabulary lists the control tokens, and it adds a space to each text."""
    words = sorted({f"▁{word}" for story in STORIES[:40] for word in story.split()})
    pieces = [("<unk>", 0), ("</s>", 0), ("<s>", 0), *((word, -5) for word in words)]
    pieces += [(character, -9) for character in ["▁", *map(chr, range(33, 127))]]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "</s>", "<s>"])
    path.mkdir()
    tokenizer.save(str(path / "tokenizer.json"))
    (path / "tokenizer_config.json").write_text('{"eos_token": "</s>", "bos_token": "<s>"}')


@pytest.fixture(scope="session")
def built(tmp_path_factory, request):
    """From a kind to the folder of a build with it."""
    work = tmp_path_factory.mktemp("kinds")
    source = write_jsonl(work / "stories.jsonl", [*STORIES, AWKWARD])

    @cache
    def folder_of(kind):
        name = kind
        if kind == "tiktoken":
            encoding = gpt2_encoding(request.getfixturevalue("gpt2"), 2000, {END: FAR})
            (name := work / "given.pkl").write_bytes(pickle.dumps(encoding))
        elif kind == "sentencepiece":
            (name := work / "given.model").write_bytes(train_pieces())
        elif kind == "huggingface":
            unigram(name := work / "given")
        return build(work / kind, source=source, tokenizer=str(name))

    return folder_of


@pytest.fixture(scope="session")
def wrapper(shared):
    """The class of the script that `Tokenizer` replaces."""
    spec = importlib.util.spec_from_file_location("w", shared / "reference/tokenizer_wrapper.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.TokenizerWrapper
