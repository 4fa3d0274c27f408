"""What spares most training stories a signature."""

import random
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts
from topk_assets.engine.workers import Processes
from topk_assets.stories import leaks
from topk_assets.stories.copies import runs_of
from topk_assets.stories.leaks import KnownRuns, StoryFile, find_leaks
from topk_assets_tests.helpers import STORIES

TEXTS = st.lists(st.lists(st.sampled_from("ab"), max_size=30).map(" ".join), min_size=1, max_size=6)


def each_text(runs):
    return [runs.values[a:b].tolist() for a, b in zip(runs.offsets, runs.offsets[1:], strict=False)]


def passing(known, texts, size=1 << 16):
    with tempfile.TemporaryDirectory() as folder:
        table = KnownRuns.write(Path(folder, "runs"), [runs_of(as_texts(known))], size)
        return each_text(table.holding(runs_of(as_texts(texts)), 0.6))


@given(TEXTS, TEXTS, st.sampled_from([0, 1 << 16]))
def test_no_text_with_enough_known_runs_is_ruled_out(known, texts, size):
    every, passed = set(runs_of(as_texts(known)).values.tolist()), passing(known, texts, size)
    for runs in each_text(runs_of(as_texts(texts))):
        assert runs in passed or len(every & {*runs}) < 0.6 * len({*runs})


def test_unrelated_stories_are_ruled_out_and_a_copy_with_a_long_refrain_is_not():
    copy = STORIES[0] + " la" * 2000
    texts = [*STORIES[20:40], copy, *STORIES[40:60]]
    assert passing(STORIES[:20], texts) == each_text(runs_of(as_texts([copy])))


def test_a_second_round_finds_the_other_leaks_and_signs_no_copy_of_the_first(tmp_path, monkeypatch):
    def written(name, texts):
        table = pa.table({"text": texts, "original": pa.nulls(len(texts), pa.string())})
        pq.write_table(table, tmp_path / name, row_group_size=2)
        return StoryFile(tmp_path / name)

    validation = [written("a", STORIES[:5]), written("b", STORIES[5:10])]
    early, late = [STORIES[0], f"{STORIES[6]} Yes."], [STORIES[3], f"No. {STORIES[9]}"]
    train = written("train", [*early, *STORIES[10:16], *early * 20, *late])
    signed, sign_runs = [], leaks.sign_runs
    monkeypatch.setattr(leaks, "_LARGE_FILE", 0)
    monkeypatch.setattr(
        leaks, "sign_runs", lambda runs: signed.extend(runs.counts) or sign_runs(runs)
    )
    equal, near = np.concatenate(find_leaks(Processes(1), tmp_path, [train], validation), axis=1)
    assert np.flatnonzero(equal).tolist() == [0, 3]
    assert np.flatnonzero(near).tolist() == [0, 3, 6, 9]
    assert len(signed) == 4


def test_a_crowd_in_the_second_round_hides_no_leak_of_the_first(tmp_path, monkeypatch):
    def words(count):
        return ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(count)]

    def written(name, stories):
        texts = [" ".join(story) for story in stories]
        table = pa.table({"text": texts, "original": texts})
        pq.write_table(table, tmp_path / name, row_group_size=100)
        return StoryFile(tmp_path / name)

    rng = random.Random(0)
    template = words(130)
    hidden = [template + words(10) for _ in range(40)]
    crowd = [template + words(130) for _ in range(6000)]
    first = [template + words(50), *(words(50) for _ in range(399))]
    train = written("train", first + [[*story, "end"] for story in crowd])
    monkeypatch.setattr(leaks, "_LARGE_FILE", 0)
    [found] = find_leaks(Processes(1), tmp_path, [train], [written("validation", hidden + crowd)])
    assert found.is_near[:40].all()
