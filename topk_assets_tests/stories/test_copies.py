"""Signatures, their index, and choosing among copies in order."""

import numpy as np
import pyarrow as pa
import pytest

from topk_assets.engine.texts import as_texts
from topk_assets.stories.copies import Similar, sign
from topk_assets.stories.documents import Documents
from topk_assets.stories.judge import Candidates, InOrder


def test_the_index_agrees_with_comparing_every_pair_as_it_grows(tmp_path):
    random = np.random.default_rng(0)
    signatures = random.integers(0, 256, (2000, 128), np.uint8)[random.integers(0, 2000, 3000)]
    signatures[:, :9] = random.integers(0, 256, (3000, 9))
    index, first = Similar(tmp_path, 0.8), {}
    found = np.concatenate([*map(index.add_unless_near, np.array_split(signatures, 11))])
    assert found.tolist() == [
        first.setdefault(each[9:].tobytes(), n) != n for n, each in enumerate(signatures)
    ]


def test_signatures_ignore_case_and_punctuation_but_tell_short_texts_apart():
    texts = ["Zoë’s cat — ÉMILE — ran off.", "zoë's  cat, émile, ran\noff", "Yes", "No", "?", "!"]
    signatures = sign(as_texts(texts))
    assert (signatures[0] == signatures[1]).all()
    assert ((signatures[1:, None] == signatures[1:]).mean(axis=2) > 0.2).sum() == 5


@pytest.mark.parametrize("batch", [1, 1000, 30_000])
def test_choosing_in_order_agrees_with_a_set(tmp_path, batch):
    texts = [str(n) for n in np.random.default_rng(0).integers(0, 15_000, min(batch * 300, 30_000))]
    order, reasons = InOrder(lambda: tmp_path, deduplicate=True), []
    for at in range(0, len(texts), batch):
        count = len(part := as_texts(texts[at : at + batch]))
        fresh = Documents(
            np.full(count, "kept", object),
            np.zeros(count, bool),
            pa.record_batch({"text": part}),
            np.zeros(count, int),
        )
        reasons += order.choose(Candidates.of(fresh, hashed=True)).reasons.tolist()
    new = [text for text, reason in zip(texts, reasons, strict=True) if reason == "kept"]
    assert new == list(dict.fromkeys(texts))
