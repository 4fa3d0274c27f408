"""Every sample comes from across the whole source, whatever the order of its rows."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.sources import sampling
from topk_assets.sources.formats import parquet
from topk_assets.sources.sampling import Sampler, sample_texts, spread
from topk_assets_tests.helpers import opened, write_jsonl

EARLY = [f"The cat saw the dog number {n}." for n in range(400)]
LATE = [f"A teacher wrote a letter number {n}." for n in range(400)]
TEXTS = EARLY + LATE
WORDS = {"k": 9, "lexicon_sample": 100, "max_unk": None}


def lexicon_of(out, **changes):
    with opened(out, **changes) as (build, steps):
        build.ensure(*steps["lexicon"].upstream, steps["lexicon"])
        return steps["lexicon"].read(build)


def tokens_of(out, **changes):
    with opened(out, **changes) as (build, steps):
        build.ensure(*steps["tokenizer"].upstream, steps["tokenizer"])
        path = steps["tokenizer"].folder(build) / "tokenizer.json"
        return json.loads(path.read_text())["model"]["vocab"]


def write_parquet(path, texts):
    pq.write_table(pa.table({"text": texts}), path, row_group_size=7)
    return str(path)


def test_draws_cover_the_rows_evenly_and_take_each_once():
    rng = random.Random(0)
    for _ in range(200):
        total, run = rng.randrange(400), rng.randrange(1, 9)
        cut = rng.randrange(total + 1)
        both = [*spread(total, cut, run=run), *spread(total, total + 5, start=cut, run=run)]
        assert sorted(both) == [*range(total)]
    for total in 1500, 3000, 99_991, 10**6:
        picks = spread(total, 1000)
        assert np.ptp(np.bincount(picks * 10 // total)) <= 6
        for period in 2, 3, 10:  # as when domains take turns
            assert np.abs(np.bincount(picks % period) / 1000 - 1 / period).max() < 0.03


@pytest.mark.parametrize("write", [write_parquet, write_jsonl])
def test_a_draw_reads_just_its_rows(tmp_path, write, monkeypatch):
    path = write(tmp_path / ("s.jsonl" if write is write_jsonl else "s.parquet"), TEXTS)
    with opened(tmp_path / "out", source={"path": path, "rows": [3, None]}) as (build, steps):
        sampler = Sampler([*steps["source"].shards(build).values()], run=2)
        groups, real = [], parquet._Table.batches
        monkeypatch.setattr(parquet._Table, "batches", lambda s, n: groups.append(n) or real(s, n))
        tasks = [task for rows in sampler.draw(60) for task in rows.divide(3)]
        texts = [t for task in tasks for rows in task.read(2) for t in rows["text"].to_pylist()]
    rows = spread(797, 60, run=2) + 3
    assert texts == [TEXTS[row] for row in rows]
    assert set(groups) == (set(rows // 7) if write is write_parquet else set())


@pytest.mark.parametrize("more", [{}, {"clean": {"deduplicate": True}}])
def test_the_lexicon_is_of_both_domains_however_it_is_built(tmp_path, more):
    settings = {"source": write_jsonl(tmp_path / "s.jsonl", TEXTS), "vocabulary": WORDS} | more
    whole = lexicon_of(tmp_path / "whole", **settings)
    assert {"cat", "teacher"} <= set(whole.lemmas) and whole.stats["n_texts"] == 100
    others = {"limit": 5}, {"total_tokens": 50}, {"shard_size": 7, "batch_size": 3}
    for number, change in enumerate(others):
        assert lexicon_of(tmp_path / str(number), **settings, **change) == whole


@pytest.mark.parametrize("more", [{}, {"total_tokens": 50}])
def test_the_original_rules_count_the_first_stories(tmp_path, more):
    settings = {"vocabulary": WORDS | {"rules": "original"}, "val_frac": 0.0} | more
    found = lexicon_of(tmp_path / "a", source=write_jsonl(tmp_path / "s.jsonl", TEXTS), **settings)
    first = write_jsonl(tmp_path / "s.jsonl", TEXTS[:100])
    assert found == lexicon_of(tmp_path / "b", source=first, **settings)


def test_a_mix_weighs_the_whole_of_each_source(tmp_path):
    sources = [
        {"path": write_jsonl(tmp_path / "a.jsonl", TEXTS), "weight": 3},
        {"path": write_jsonl(tmp_path / "b.jsonl", ["Birds sing."] * 900), "weight": 1},
    ]
    with opened(tmp_path / "out", source=sources, total_tokens=2000) as (build, steps):
        files = steps["lexicon"].sample.write(build)["train"]
        texts = [*sample_texts(files, 10**6)]
    sizes = [sum(len(text) for text in texts if text[0] == first) for first in "TAB"]
    assert sizes == pytest.approx([1400, 1600, 1000], rel=0.1)


def test_a_studys_tokenizer_learns_the_later_domain(tmp_path, monkeypatch):
    monkeypatch.setattr("topk_assets.assets.study._ROWS_LEARNED_FROM", 100)
    source = write_jsonl(tmp_path / "s.jsonl", TEXTS)
    tokens = tokens_of(tmp_path / "out", source=source, study={"k": [9], "control": True})
    assert {"Ġcat", "Ġteacher"} <= tokens.keys()


@pytest.mark.parametrize("part", [{"total_tokens": 50}, {"limit": 5}])
def test_a_large_hub_source_is_sampled_from_a_spread_of_its_files(tmp_path, hub, monkeypatch, part):
    monkeypatch.setattr(sampling, "LARGE_BYTES", 1000)
    monkeypatch.setattr(sampling, "_FILES", 4)
    lines = [json.dumps({"text": text}) + "\n" for text in TEXTS]
    files = {f"train-{n:02}.jsonl": "".join(lines[n * 20 :][:20]) for n in range(40)}
    hub.commit("ada/tales", files)
    vocabulary = WORDS | {"lexicon_sample": 40}
    found = lexicon_of(tmp_path / "out", source="ada/tales", vocabulary=vocabulary, **part)
    assert {"cat", "teacher"} <= set(found.lemmas)
    assert 4 <= len({each.path for each in hub.requests(r"GET .*\.jsonl")}) <= 12


def test_a_sample_of_stories_does_not_depend_on_their_files(tmp_path):
    one = [write_parquet(tmp_path / "all.parquet", TEXTS)]
    cuts = [TEXTS[:90], [], TEXTS[90:]]
    three = [write_parquet(tmp_path / f"{n}.parquet", part) for n, part in enumerate(cuts)]
    texts = [*sample_texts(one, 40)]
    assert texts == [*sample_texts(three, 40)] and 19 <= len(set(texts) & set(LATE)) <= 21
