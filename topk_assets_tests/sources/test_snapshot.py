import os
import pickle
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.errors import TopkError
from topk_assets.sources import jsonl
from topk_assets_tests.sources.corpora import read_all, snapshot, stories, texts_of, write

each_format = pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "BLOCK_BYTES", 200)
        yield


@each_format
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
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
    rows = pickle.loads(pickle.dumps(taken.range(start, start + length)))
    batches = list(rows.read(batch_size))

    assert taken.rows == len(everything[:limit])
    assert taken.has_more or taken.rows == len(everything)
    assert texts_of(rows) == everything[:limit][start : start + length]
    assert sum(map(len, batches)) == rows.stop - rows.start
    assert all(isinstance(batch, pa.LargeStringArray) for batch in batches)
    assert all(len(batch) == batch_size for batch in batches[:-1])
    assert rows.fingerprint == snapshot(folder).range(rows.start, rows.stop).fingerprint


@each_format
@pytest.mark.parametrize(("limit", "more"), [(7, True), (20, True), (21, False), (None, False)])
def test_has_more(tmp_path, suffix, limit, more):
    assert snapshot(write(tmp_path / f"a{suffix}", stories(21)), limit).has_more is more


@each_format
def test_files_past_the_limit_are_not_opened(tmp_path, suffix):
    first = write(tmp_path / f"a{suffix}", stories(10))
    write(tmp_path / f"b{suffix}", b"rubbish")
    taken = snapshot(tmp_path, 10)
    assert (taken.files, taken.size, taken.has_more) == ((first.name,), first.stat().st_size, True)


@each_format
def test_fingerprints_follow_content_alone(tmp_path, suffix):
    def fingerprints(folder):
        taken = snapshot(tmp_path / folder)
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
    assert len({snapshot(path, column=c).range(0, 1).fingerprint for c in "ab"}) == 2


@each_format
@pytest.mark.parametrize("change", ["rewrite", "truncate", "delete"])
@pytest.mark.parametrize("batches_read", [0, 1])
def test_a_changed_file_is_an_error(tmp_path, suffix, change, batches_read):
    path = write(tmp_path / f"a{suffix}", stories(50, "old"))
    status = path.stat()
    batches = snapshot(path).range(0, 50).read(2)
    for _ in range(batches_read):
        next(batches)
    time.sleep(0.02)  # file times advance in ticks
    write(path, stories(50, "new") if change == "rewrite" else b"")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if change == "delete":
        path.unlink()
    with pytest.raises(TopkError, match=f"a{suffix} changed"):
        for batch in batches:
            assert batch[0].as_py().startswith("old")


@each_format
def test_long_documents_make_short_batches(tmp_path, suffix):
    texts = [f"{number}" + "x" * (1 << 20) for number in range(40)]
    path = write(tmp_path / f"a{suffix}", texts, row_group_size=40)
    sizes = [len(batch) for batch in snapshot(path).range(0, 40).read(1000)]
    assert sum(sizes) == 40
    assert max(sizes) < 25


@each_format
def test_a_source_without_rows_is_an_error(tmp_path, suffix):
    with pytest.raises(TopkError, match="has no rows"):
        snapshot(write(tmp_path / f"a{suffix}", []))


def test_local_sources_import_no_hub_client(tmp_path):
    script = (
        "import sys; from topk_assets.recipe import SourceSpec; from topk_assets import sources\n"
        "sources.take_snapshot(SourceSpec(path=sys.argv[1]), rows=None)\n"
        "assert not {'datasets', 'huggingface_hub'} & set(sys.modules)"
    )
    write(tmp_path / "a.parquet", stories(3))
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 0


@pytest.mark.parametrize("name", ["tinystories-gpt4", "tinystories-v1"])
def test_real_stories(shared, name):
    folder = shared / "data" / name
    assert read_all(folder) == pq.read_table(folder / "train.parquet")["text"].to_pylist()
