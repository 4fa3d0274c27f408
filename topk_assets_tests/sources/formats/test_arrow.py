import pyarrow as pa
import pytest

from benchmarks.fuzz.source_files import STORIES, batches, encode, texts
from topk_assets.errors import TopkError

_WATCHED = pa.proxy_memory_pool(pa.default_memory_pool())  # it must outlive what it allocates


def test_what_datasets_saves(tmp_path):
    import datasets

    datasets.Dataset.from_dict({"text": STORIES}).save_to_disk(tmp_path)
    [path] = tmp_path.glob("*.arrow")
    assert texts(path.name, path.read_bytes()) == STORIES


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
def test_every_truncation_is_an_error(name):
    content = encode(name, STORIES)
    for keep in range(0, len(content), 4):
        with pytest.raises(TopkError, match="cut short"):
            texts(name, content[:keep])


def test_a_second_stream_is_not_ignored():
    with pytest.raises(TopkError, match="do not end together"):
        texts("a.arrow", encode("a.arrow", STORIES) * 2)


@pytest.mark.parametrize("name", ["a.arrow", "a.parquet"])
@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_every_string_type_beside_nested_columns(name, kind):
    stories = ["a", None, "b", "a"]
    table = pa.table({"meta": [{"text": "no", "n": 1}] * 4, "text": pa.array(stories, kind)})
    assert texts(name, encode(name, table)) == stories


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
@pytest.mark.parametrize("in_dictionary", [False, True])
def test_a_batch_that_inflates_too_far_is_refused_before_it_is_read(name, in_dictionary):
    column = pa.array(["a" * 70_000_000])
    table = pa.table({"text": column.dictionary_encode() if in_dictionary else column})
    content = encode(name, table, compression="zstd")
    with pytest.raises(TopkError, match=r"inflate to 70,000,0\d\d.\n.*max_document_bytes"):
        texts(name, content, skip_bad_rows=True)
    assert len(texts(name, content, max_document_bytes=70_000_000)[0]) == 70_000_000


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
@pytest.mark.parametrize("options", [{"compression": "lz4"}, {"compression": "zstd"}])
def test_compressed_batches(name, options):
    assert texts(name, encode(name, STORIES * 3, **options)) == STORIES * 3


def test_views_that_repeat_one_document_are_expanded_in_parts():
    repeated = pa.array(["a" * 1_000_000], pa.string_view())
    views = pa.py_buffer(repeated.buffers()[1].to_pybytes()[:16] * 200)
    column = pa.Array.from_buffers(pa.string_view(), 200, [None, views, repeated.buffers()[2]])
    with pa.ipc.new_stream(
        sink := pa.BufferOutputStream(), pa.schema({"text": column.type})
    ) as out:
        out.write_table(pa.table({"text": column}))
    usual = pa.default_memory_pool()
    pa.set_memory_pool(_WATCHED)
    try:
        assert sum(len(rows.texts) for rows in batches("a.arrow", bytes(sink.getvalue()))) == 200
    finally:
        pa.set_memory_pool(usual)
    assert 0 < _WATCHED.max_memory() < 50_000_000
