import contextlib
import json

import dagster as dg
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from tokenizers import Tokenizer

from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.sources import formats, sampling
from topk_assets.sources.source import trace_story
from topk_assets_tests.definitions.instance import materialize
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    kept,
    read_json,
    recipe_for,
    rewritten,
    stamps,
    write_jsonl,
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("topk_assets.sources.rows.CHUNK_ROWS", 16)


@pytest.fixture
def opened(monkeypatch):
    """The names of the source files that are decoded."""
    names, real = [], formats.read_rows

    def spy(file, *arguments, **options):
        names.append(file.name)
        return real(file, *arguments, **options)

    monkeypatch.setattr(formats, "read_rows", spy)
    return names


@pytest.fixture
def mix(tmp_path):
    """Two folders of ten files. Each document starts with its source's mark and its file."""
    for name, mark in ("a", "@"), ("b", "#"):
        (tmp_path / name).mkdir()
        for n in range(10):
            texts = [f"{mark}{n} {story}" for story in STORIES[n * 10 :][:60]]
            write_jsonl(tmp_path / name / f"{name}{n}.jsonl", texts)
    sources = [
        {"path": str(tmp_path / "a"), "weight": 3},
        {"path": str(tmp_path / "b"), "weight": 1},
    ]
    return {
        "source": sources,
        "total_tokens": 40_000,
        "vocabulary": None,
        "tokenizer": {"vocab_size": 600},
    }


def token_counts(out, texts):
    tokenizer = Tokenizer.from_file(str(out / "tokenizer/tokenizer.json"))
    return [len(each.ids) + 1 for each in tokenizer.encode_batch(texts)]


def test_quotas_are_met_to_one_document_and_reading_stops(tmp_path, mix, opened, monkeypatch):
    monkeypatch.setattr(sampling, "LARGE_BYTES", 1000)
    monkeypatch.setattr(sampling, "_FILES", 1)  # which is the one in the middle
    monkeypatch.setattr("topk_assets.stories.quota._FILES", 2)
    instance = dg.DagsterInstance.ephemeral()
    materialize(recipe_for(out := tmp_path / "out", **mix), instance=instance)
    for name, quota in ("a", 30_000), ("b", 10_000):
        counts = token_counts(out, texts := kept(out, f"train-{name}"))
        assert sum(counts[:-1]) < quota <= sum(counts)
        read = {file for file in opened if file[0] == name}
        assert read >= {f"{name}{text[1]}.jsonl" for text in texts}
        assert len(read) <= len(texts) // 60 + 4  # two are open, and one is the sample's
        event = instance.get_latest_materialization_event(dg.AssetKey(f"stories_{name}"))
        shown = {key: value.value for key, value in event.asset_materialization.metadata.items()}
        assert (shown["tokens"], shown["wanted_share"]) == (sum(counts), quota / 40_000)
        assert shown["actual_share"] == pytest.approx(sum(counts) / 40_000, abs=1e-6)
        assert shown["revision"] == read_json(out / "stats.json")["sources"][name]["revision"]
    total = read_json(out / "blocks128/meta.json")["splits"]["train"]["tokens"]
    assert total == sum(token_counts(out, kept(out, "train")))
    assert verify(out)[1] == []

    mark = Tokenizer.from_file(str(out / "tokenizer/tokenizer.json")).token_to_id("#")
    blocks = pq.read_table(out / "blocks128/train-00000-of-00002.parquet")["input_ids"].to_pylist()
    halves = np.array_split([mark in block for block in blocks], 2)
    assert all(0.05 < half.mean() < 0.4 for half in halves)


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_workers_or_on_earlier_builds(tmp_path, mix, monkeypatch):
    mix["clean"] = {"deduplicate": True}
    good = digests(build(tmp_path / "fresh", **mix))
    monkeypatch.setattr("topk_assets.sources.rows.CHUNK_ROWS", 4096)  # as in the workers
    out = build(tmp_path / "out", **mix | {"total_tokens": 90_000})
    assert digests(build(out, workers=2, batch_size=5, **mix)) == good


@pytest.mark.parametrize(
    ("files", "is_large", "keys"),
    [
        (1, False, {}),
        (1, False, {"validation_rows": [290, 310]}),
        (40, False, {}),
        (40, True, {}),
        (40, True, {"rows": [20, None]}),
    ],
)
def test_a_sorted_source_gives_its_share_of_each_part(tmp_path, files, is_large, keys, monkeypatch):
    if is_large:
        monkeypatch.setattr(sampling, "LARGE_BYTES", 1000)
    rows = [f"{n // 200} Row {n}. {STORIES[n % 170]}" for n in range(800)]
    (tmp_path / "s").mkdir()
    for n, own in enumerate(np.array_split(rows, files)):
        write_jsonl(tmp_path / f"s/{n:02d}.jsonl", own.tolist())
    source = {"path": str(tmp_path / "s"), **keys}
    settings = {"vocabulary": None, "tokenizer": {"kind": "bytes"}, "total_tokens": 40_000}
    out = build(tmp_path / "out", source=source, clean={"decontaminate": False}, **settings)

    stories = pq.read_table([*out.glob("data/train-*")]).to_pylist()
    quarters = np.bincount([int(story["text"][0]) for story in stories], minlength=4)
    assert len(stories) < 200 and all(0.15 < share < 0.35 for share in quarters / len(stories))
    for story in stories:
        file, row = trace_story(out, story["id"], "train", "s")
        assert int(file[:2]) * 800 // files + row == int(story["text"].split()[2][:-1])


def test_a_cap_spreads_a_quota_over_files(tmp_path, mix):
    mix["source"][0]["per_shard_cap_tokens"] = 3100
    texts = kept(out := build(tmp_path / "out", **mix), "train-a")
    by_file = np.bincount([int(text[1]) for text in texts], counts := token_counts(out, texts))
    assert len(by_file) == 10 and sum(counts) >= 30_000 and max(by_file) <= 3100


def test_a_capped_file_beside_a_small_one_is_not_walked_to_its_end(tmp_path, monkeypatch):
    (tmp_path / "s").mkdir()
    write_jsonl(tmp_path / "s/large.jsonl", [f"Row {n} is here." for n in range(4000)])
    write_jsonl(tmp_path / "s/small.jsonl", [f"Small {n}." for n in range(5)])
    rounds, spread = [], sampling.spread
    monkeypatch.setattr(sampling, "spread", lambda *a, **k: rounds.append(a) or spread(*a, **k))
    source = [{"path": str(tmp_path / "s"), "weight": 1, "per_shard_cap_tokens": 1000}]
    settings = {"vocabulary": None, "tokenizer": {"kind": "bytes"}, "total_tokens": 100_000}
    texts = kept(build(tmp_path / "out", source=source, val_frac=0, **settings), "train")
    assert sum(text.startswith("Small") for text in texts) == 5 and len(rounds) < 20


def test_a_short_source_is_reported_and_not_made_up_for(tmp_path, mix, capsys):
    mix["source"][0]["path"] += "/a0.jsonl"
    sources = read_json(build(tmp_path / "out", **mix) / "stats.json")["sources"]
    assert sources["a0"]["short_by_tokens"] == 30_000 - sources["a0"]["tokens"] > 15_000
    assert 10_000 <= sources["b"]["tokens"] < 10_400
    printed = capsys.readouterr().out
    assert "a0 ran short" in printed and "SHORT: 23% of its 30,000" in printed


def test_changing_one_source_does_not_read_the_others(tmp_path, mix, opened):
    out = build(tmp_path / "out", **mix)
    write_jsonl(tmp_path / "b/b0.jsonl", [f"#0 {story}" for story in STORIES[:59]])
    opened.clear()
    build(out, **mix)
    assert {name[0] for name in opened} == {"b"}

    (tmp_path / "given.json").write_bytes((out / "tokenizer/tokenizer.json").read_bytes())
    mix["tokenizer"] = str(tmp_path / "given.json")
    before = stamps(build(out, **mix))
    mix["source"][1]["min_chars"] = 300
    assert {
        name.split("-")[1] for name in rewritten(before, build(out, **mix)) if "data/train" in name
    } == {"b"}


def test_copies_across_sources_count_toward_no_quota(tmp_path, mix):
    first = write_jsonl(tmp_path / "first.jsonl", STORIES[:100])
    second = write_jsonl(tmp_path / "second.jsonl", STORIES[::-1] * 2)
    mix |= {"source": [first, second], "total_tokens": None, "clean": {"deduplicate": True}}
    out = build(tmp_path / "out", **mix)
    assert len(kept(out)) == len(set(kept(out))) == 170 and len(kept(out, "*-first")) == 100
    assert read_json(out / "stats.json")["sources"]["second"]["dropped"]["duplicate"] == 270


def test_a_mix_with_a_vocabulary_and_its_card(tmp_path):
    names = [f"Zo{a}{b}" for a in "bcdfgh" for b in "aeiou"]
    crowded = f"The dog saw {' and '.join(names)}."
    sources = [
        write_jsonl(tmp_path / "x.jsonl", STORIES),
        write_jsonl(tmp_path / "y.jsonl", [*STORIES, crowded]),
    ]
    out = build(tmp_path / "out", source=sources, sample_bytes=12_000, vocabulary={"max_unk": None})
    assert read_json(out / "stats.json")["dropped"]["too_many_placeholders"] == 1
    assert any("<UNK_1>" in text for text in kept(out, "train-y"))
    shown = yaml.safe_load((out / "README.md").read_text().split("```yaml")[1].split("```")[0])
    with contextlib.chdir(tmp_path):
        again = build(tmp_path / "again", **shown)
    assert json.dumps(kept(again)) == json.dumps(kept(out))


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"source": ["a/x.txt", "b/x.txt"]}, "Two sources are called x"),
        ({"source": [{"path": "a", "weight": 1}]}, "total_tokens"),
        ({"source": [{"path": "a", "weight": 1}, "b"], "total_tokens": 9}, "Give b a `weight`"),
        ({"source": ["a", "b"], "limit": 5}, "`limit` is for one source"),
    ],
)
def test_a_mix_that_makes_no_sense(change, told):
    with pytest.raises(TopkError, match=told):
        recipe_for("out", **change)


def test_moving_a_file_to_the_validation_split_is_noticed(tmp_path, mix):
    for number, name in enumerate(["train/a", "train/b", "validation/c"]):
        (path := tmp_path / f"s/{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
        write_jsonl(path, STORIES[20 * number :][:20])
    mix["source"] = [{"path": str(tmp_path / "s"), "validation_split": "validation"}]
    assert len(kept(out := build(tmp_path / "out", **mix), "validation")) == 20
    (tmp_path / "s/train/b.jsonl").rename(tmp_path / "s/validation/b.jsonl")
    assert len(kept(build(out, **mix), "validation")) == 40


def test_a_trial_keeps_the_cache_and_a_small_cap_fits_the_sample(tmp_path, mix, opened):
    mix["source"] = [{"path": str(tmp_path / "a"), "per_shard_cap_tokens": 300}]
    out = build(tmp_path / "out", **mix | {"total_tokens": None})
    build(out, **mix | {"total_tokens": 600})
    opened.clear()
    assert len(kept(build(out, **mix | {"total_tokens": None}))) >= 10 and not opened
