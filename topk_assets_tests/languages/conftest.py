import importlib.util

import pytest
from tokenizers import Tokenizer

from topk_assets_tests.languages.corpus import with_markers


@pytest.fixture(scope="session")
def encoder(gpt2):
    return with_markers(Tokenizer.from_file(str(gpt2 / "tokenizer.json")))


@pytest.fixture(scope="session")
def tagger():
    if not all(map(importlib.util.find_spec, ("spacy", "en_core_web_sm"))):
        pytest.skip("needs spaCy and its English model: run `make models`")
