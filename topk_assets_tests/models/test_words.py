from collections import Counter

import numpy as np

from topk_assets.models.words import Words
from topk_assets.tokens.tokenizer import Tokenizer
from topk_assets_tests.helpers import build


def test_a_blind_guess_has_not_learned_a_rare_word(tmp_path):
    folder = build(tmp_path) / "tokenizer"
    tokenizer, text = Tokenizer(folder), "a dog"
    row = [tokenizer.eos_id, *tokenizer.encode(text, add_bos=False, add_eos=True)]
    words = Words(folder, [text], [row])
    blind = words.losses(np.full(len(row) - 1, np.log(tokenizer.vocab_size)))
    curves = words.curves([10, 20], [blind, blind - 1], Counter(a=10**9, dog=1))
    assert curves["dog"]["learned_at"] == 20 and curves["a"]["learned_at"] is None
