"""The quick look that spares most training stories a signature."""

import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts
from topk_assets.stories.copies import runs_of
from topk_assets.stories.leaks import KnownRuns
from topk_assets_tests.helpers import STORIES

TEXTS = st.lists(st.lists(st.sampled_from("ab"), max_size=30).map(" ".join), min_size=1, max_size=6)


def each_text(runs):
    return [runs.values[a:b].tolist() for a, b in zip(runs.offsets, runs.offsets[1:], strict=False)]


def passing(known, texts, size=1 << 16):
    with tempfile.TemporaryDirectory() as folder:
        runs = KnownRuns.write(Path(folder, "runs"), [runs_of(as_texts(known))], size)
        [held] = runs.holding([runs_of(as_texts(texts))], 0.6)
        return each_text(held)


@given(TEXTS, TEXTS, st.sampled_from([0, 1 << 16]))
def test_no_text_with_enough_known_runs_is_ruled_out(known, texts, size):
    every, passed = set(runs_of(as_texts(known)).values.tolist()), passing(known, texts, size)
    for runs in each_text(runs_of(as_texts(texts))):
        assert runs in passed or len(every & {*runs}) < 0.6 * len({*runs})


def test_unrelated_stories_are_ruled_out_and_a_copy_with_a_long_refrain_is_not():
    copy = STORIES[0] + " la" * 2000
    texts = [*STORIES[20:40], copy, *STORIES[40:60]]
    assert passing(STORIES[:20], texts) == each_text(runs_of(as_texts([copy])))
