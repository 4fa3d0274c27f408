import math
import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.sources import rows as source_rows
from topk_assets.sources.formats import parquet
from topk_assets.sources.source import Source, table_name, take_snapshot, trace_story
from topk_assets_tests.helpers import build, kept
from topk_assets_tests.sources.corpora import read_all, rows_of, snapshot, stories, texts_of, write

each_format = pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source_rows, "CHUNK_ROWS", 6)
        yield


@each_format
@settings(max_examples=40)
@given(
    files=st.lists(st.lists(st.none() | st.text(), max_size=30), min_size=1, max_size=3).filter(
        any
    ),
    limit=st.none() | st.integers(1, 60),
    start=st.integers(0, 30),
    length=st.integers(0, 60),
    batch_size=st.integers(1, 20),
)
def test_any_range_gives_exactly_its_rows(
    tmp_path_factory, suffix, files, limit, start, length, batch_size
):
    folder = tmp_path_factory.mktemp("source")
    for number, texts in enumerate(files):
        write(folder / f"{number}{suffix}", texts)
    everything = [text for texts in files for text in texts]
    taken = snapshot(folder, limit)
    rows = pickle.loads(pickle.dumps(taken.splits[0].range(start, start + length)))
    batches = list(rows.read(batch_size))

    assert taken.splits[0].stop == len(everything[:limit])
    assert texts_of(rows) == everything[:limit][start : start + length]
    assert sum(map(len, batches)) == rows.stop - rows.start
    assert all(batch.schema == source_rows.ROWS for batch in batches)
    assert all(len(batch) == batch_size for batch in batches[:-1])
    assert rows.fingerprint == rows_of(folder).range(rows.start, rows.stop).fingerprint


@each_format
def test_files_past_the_limit_are_not_opened(tmp_path, suffix):
    first = write(tmp_path / f"a{suffix}", stories(10))
    write(tmp_path / f"b{suffix}", b"rubbish")
    taken = snapshot(tmp_path, 10)
    assert [file.name for file in taken.choices] == [first.name]


@each_format
def test_fingerprints_follow_content_alone(tmp_path, suffix):
    def fingerprints(folder):
        taken = rows_of(tmp_path / folder)
        return [taken.range(start, start + 20).fingerprint for start in (0, 20, 40)]

    texts = stories(60)
    write(tmp_path / "one" / f"a{suffix}", texts)
    write(tmp_path / "moved" / f"b{suffix}", texts)
    write(tmp_path / "edited" / f"a{suffix}", [*texts[:-1], "another ending"])
    before, revision = fingerprints("one"), snapshot(tmp_path / "one").revision

    assert len(set(before)) == 3
    assert (fingerprints("moved"), snapshot(tmp_path / "moved").revision) == (before, revision)
    assert [a == b for a, b in zip(before, fingerprints("edited"), strict=True)] == [1, 1, 0]
    write(tmp_path / "one" / f"z{suffix}", stories(5))
    assert fingerprints("one") == before
    assert snapshot(tmp_path / "one").revision != revision


def test_the_column_is_in_the_fingerprint(tmp_path):
    path = write(tmp_path / "a.jsonl", b'{"a": "x", "b": "y"}\n')
    assert len({rows_of(path, column=c).fingerprint for c in "ab"}) == 2


@pytest.mark.parametrize("change", ["rewrite", "truncate", "delete"])
@pytest.mark.parametrize(
    ("suffix", "batches_read"), [(".parquet", 0), (".parquet", 1), (".jsonl", 0)]
)
def test_a_changed_file_is_an_error(tmp_path, suffix, change, batches_read):
    path = write(tmp_path / f"a{suffix}", stories(50, "old"))
    status = path.stat()
    source = Source(SourceSpec(path=str(path)), tmp_path / "cache")
    extraction = source.extraction(next(iter(source.listing.files)))

    def extracted():
        yield from (chunk.read() for chunk in extraction.run())

    batches = rows_of(path).read(2) if suffix == ".parquet" else extracted()
    for _ in range(batches_read):
        next(batches)
    time.sleep(0.02)  # file times advance in ticks
    write(path, stories(50, "new") if change == "rewrite" else b"")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if change == "delete":
        path.unlink()
    with pytest.raises(TopkError, match=f"a{suffix} changed"):
        for batch in batches:
            assert batch["text"][0].as_py().startswith("old")


@each_format
def test_long_documents_make_short_batches(tmp_path, suffix):
    texts = [f"{number}" + "x" * (1 << 20) for number in range(40)]
    path = write(tmp_path / f"a{suffix}", texts, row_group_size=40)
    sizes = [len(batch) for batch in rows_of(path).read(1000)]
    assert sum(sizes) == 40
    assert max(sizes) < 25


@each_format
def test_a_source_without_rows_is_an_error(tmp_path, suffix):
    with pytest.raises(TopkError, match="has no rows"):
        snapshot(write(tmp_path / f"a{suffix}", []))


def test_extracting_in_steps_or_after_damage_gives_the_same_chunks(tmp_path):
    path = write(tmp_path / "a.jsonl", stories(40))
    source = Source(SourceSpec(path=str(path)), tmp_path / "cache")
    whole = source.extraction(next(iter(source.listing.files)))
    first = replace(whole, rows=7).run()
    assert [chunk.rows for chunk in first] == [6, 6] and whole.cached() is None
    stepped = first + replace(whole, after=tuple(first)).run()
    assert whole.cached() == stepped
    for at in (5, 40, -20):  # in the checksum, the header and the rows
        content = bytearray(stepped[3].path.read_bytes())
        content[at] ^= 1
        stepped[3].path.write_bytes(content)
        with pytest.raises(TopkError, match="changed or was removed"):
            stepped[3].read()
        assert whole.cached() is None and whole.run() == stepped
    assert [chunk.digest for chunk in stepped] == [s.chunk.digest for s in rows_of(path).spans]


def test_small_files_under_a_limit_are_extracted_in_growing_groups(tmp_path):
    for number in range(40):
        write(tmp_path / "s" / f"{number:02d}.jsonl", stories(2) if number < 30 else b"rubbish")
    groups = []

    def extract(tasks):
        groups.append(len(tasks))
        return [task.run() for task in tasks]

    taken = take_snapshot(Source(SourceSpec(path=str(tmp_path / "s")), tmp_path), extract, rows=60)
    assert (groups, taken.splits[0].stop) == ([1, 1, 2, 4, 8, 14], 60)


def test_a_revision_is_of_the_texts_alone(tmp_path):
    (tmp_path / "a.txt").write_text("One.\nTwo.\n")
    lengths_and_drops = np.array([4, 4], "<i8").tobytes() + np.array([-1, -1], "<i2").tobytes()
    [span] = rows_of(tmp_path / "a.txt").spans
    assert span.chunk.digest == xxhash.xxh3_128_hexdigest(lengths_and_drops + b"One.Two.")


def test_local_sources_import_no_hub_client(tmp_path):
    script = (
        "import sys; from pathlib import Path; from topk_assets.recipe import SourceSpec\n"
        "from topk_assets.sources.source import Source, take_snapshot\n"
        "take_snapshot(Source(SourceSpec(path=sys.argv[1]), Path()), list)\n"
        "assert not {'datasets', 'huggingface_hub'} & set(sys.modules)"
    )
    write(tmp_path / "a.parquet", stories(3))
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 0


@pytest.mark.parametrize("name", ["tinystories-gpt4", "tinystories-v1"])
def test_real_stories(shared, name):
    folder = shared / "data" / name
    assert read_all(folder) == pq.read_table(folder / "train.parquet")["text"].to_pylist()


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_small_shards_decode_their_rows_once(tmp_path, monkeypatch, name):
    texts, decoded = stories(100), []
    rows = rows_of(write(tmp_path / name, texts, row_group_size=50))
    for owner, method in (parquet._Table, "batches"), (source_rows, "_load"):
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *a, real=real: decoded.append(1) or real(*a))

    def read(shards):
        return [
            [t for batch in each.read(64) for t in batch["text"].to_pylist()] for each in shards
        ]

    assert read(rows.divide(5)) == [texts[n : n + 5] for n in range(0, 100, 5)]
    assert len(decoded) == (2 if name == "a.parquet" else math.ceil(100 / source_rows.CHUNK_ROWS))
    assert read(rows.divide(7)[::-1]) == [texts[n : n + 7] for n in range(0, 100, 7)][::-1]


def test_rows_that_were_decoded_earlier_are_still_checked(tmp_path):
    path = write(tmp_path / "a.parquet", ["a", "b", "c" * 5000, "d"])
    first, second, long, _ = rows_of(path, max_document_bytes=2000).divide(1)
    assert [len(batch) for batch in first.read(8)] == [1]
    with pytest.raises(TopkError, match="row 3"):
        [*long.read(8)]
    write(path, stories(5))
    with pytest.raises(TopkError, match="changed while"):
        [*second.read(8)]


SIZES = {
    "train/a.jsonl": 23,
    "train/b.jsonl": 0,
    "train/c/d.parquet": 30,
    "train/e.jsonl": 17,
    "validation/f.jsonl": 9,
}


def story(file, row):
    return f"This is row {row} of {file}."


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({}, {}),
        ({"seed": 3, "validation_split": "validation"}, {}),
        ({"rows": [10, 60], "validation_rows": [20, 27]}, {"limit": 30}),
        ({"seed": 3, "validation_split": "validation"}, {"total_tokens": 900}),
        ({"rows": [10, 60], "validation_rows": [20, 27]}, {"total_tokens": 9000}),
        ({"per_shard_cap_tokens": 200}, {"total_tokens": 9000}),
    ],
)
def test_each_kept_story_leads_to_its_file_and_row(tmp_path, monkeypatch, keys, changes):
    monkeypatch.setattr(source_rows, "CHUNK_ROWS", 8)
    for file, size in SIZES.items():
        write(tmp_path / "in" / file, [story(file, row) for row in range(size)])
    source = {"path": str(tmp_path / "in"), "name": "tales", **keys}
    out = build(tmp_path / "out", source=source, vocabulary=None, blocks={"seq_len": 8}, **changes)
    name = "tales" if "total_tokens" in changes else None
    for split in ("train", "validation"):
        found = [trace_story(out, id, split, name) for id in kept(out, split, "id")]
        assert [story(*place) for place in found] == kept(out, split) != []
        assert split == "validation" or len({place.file for place in found}) > 1
    assert str(tmp_path) not in (out / table_name(name)).read_text()
    with pytest.raises(TopkError, match="No train row has the id 500"):
        trace_story(out, 500, "train", name)


def test_a_missing_or_damaged_table_is_named(tmp_path):
    with pytest.raises(TopkError, match=r"source_files\.json does not exist"):
        trace_story(tmp_path, 0, "train")
    (tmp_path / table_name()).write_text("[]")
    with pytest.raises(TopkError, match=r"source_files\.json: it is damaged"):
        trace_story(tmp_path, 0, "train")
