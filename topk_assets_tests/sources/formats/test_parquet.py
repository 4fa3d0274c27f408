import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.formats import parquet
from topk_assets_tests.sources.files import MemoryFile, batches, encode, texts

NAME = "a.parquet"
STORIES = [f"story {number}: a café" for number in range(30)]


def in_place(content, start, stop, max_bytes=10_000_000):
    file = MemoryFile(NAME, content)
    column = parquet.text_column(file, ReadingSpec())
    groups = parquet.scan(file, column, stop).groups
    found = parquet.read(file, io.BytesIO(content), column, groups, start, stop, max_bytes)
    return [text for batch in found for text in batch.to_pylist()]


def test_reading_in_place():
    content = encode(NAME, pa.table({"Story": STORIES}))
    assert in_place(content, 3, 16) == STORIES[3:16]
    assert in_place(content, 0, 10, max_bytes=16) == STORIES[:10]
    with pytest.raises(TopkError, match="row 11: the document is over the limit of 16 bytes"):
        in_place(content, 8, 12, max_bytes=16)


def test_only_the_text_column_is_fingerprinted():
    def digest(meta, text):
        file = MemoryFile(NAME, encode(NAME, [{"meta": meta, "text": text}]))
        return parquet.scan(file, "text", None).groups[0].digest

    assert digest({"a": 1, "b": 2}, "x") == digest({"a": "other"}, "x")
    assert digest({"a": 1, "b": 2}, "x") != digest({"a": 1, "b": 2}, "y")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"text": [1]}), "holds int64, not text"),
        (pa.table({"text": [["a"]]}), "holds list"),
        (pa.table([["a"], ["b"]], names=["text", "text"]), "several columns named 'text'"),
    ],
)
def test_wrong_columns(table, message):
    with pytest.raises(TopkError, match=message):
        texts(NAME, encode(NAME, table))


@pytest.mark.parametrize("keep", [slice(0), slice(-20), slice(-30, None)])
def test_a_truncated_file(keep):
    with pytest.raises(TopkError, match=r"a\.parquet, footer: damaged"):
        texts(NAME, encode(NAME, STORIES)[keep])


@pytest.mark.parametrize("damage", ["page header", "invalid UTF-8"])
def test_a_damaged_row_group_is_named_only_if_it_is_read(damage):
    content = encode(NAME, STORIES, compression="none", use_dictionary=False)
    offset = pq.read_metadata(io.BytesIO(content)).row_group(2).column(1).data_page_offset
    if damage == "invalid UTF-8":
        offset = content.index(b"story 17")
    content = content[:offset] + b"\xff" * 4 + content[offset + 4 :]
    assert in_place(content, 0, 14) == STORIES[:14]
    assert texts(NAME, content, skip=21) == STORIES[21:]
    with pytest.raises(TopkError, match=r"a\.parquet, row group 2: damaged"):
        texts(NAME, content)


def most_held(content):
    before = pa.total_allocated_bytes()
    sizes = [(len(r.texts), pa.total_allocated_bytes() - before) for r in batches(NAME, content)]
    return sum(rows for rows, _ in sizes), max(held for _, held in sizes)


def test_one_huge_row_group_is_not_loaded_whole():
    table = pa.table({"text": [f"{number:01000}" for number in range(40_000)]})
    rows, held = most_held(encode(NAME, table, row_group_size=40_000, compression="none"))
    assert rows == 40_000
    assert held < 10_000_000


def test_a_dictionary_is_not_expanded_at_once():
    repeated = pa.DictionaryArray.from_arrays([0] * 200, ["x" * 1_000_000])
    content = encode(NAME, pa.table({"text": repeated}), row_group_size=200, store_schema=False)
    rows, held = most_held(content)
    assert rows == 200
    assert held < 40_000_000


@pytest.mark.slow
def test_a_bomb_is_refused_before_it_is_inflated():
    table = pa.table({"text": ["a", "x" * 90_000_000]})
    content = encode(NAME, table, compression="zstd", write_statistics=False)
    with pytest.raises(TopkError, match=r"row group 0: .* inflate to 90,000,0\d\d bytes"):
        texts(NAME, content)
    assert len(texts(NAME, content, max_document_bytes=90_000_000)[1]) == 90_000_000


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
def test_a_document_that_inflates_too_far_is_refused(name, in_dictionary):
    column = pa.array(["a" * 11_000_000])
    table = pa.table({"text": column.dictionary_encode() if in_dictionary else column})
    content = encode(name, table, compression="zstd")
    with pytest.raises(TopkError, match=r"row 1: .*over the limit.*\n.*max_document_bytes"):
        texts(name, content)
    assert len(texts(name, content, max_document_bytes=11_000_000)[0]) == 11_000_000


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
@pytest.mark.parametrize("options", [{"compression": "lz4"}, {"compression": "zstd"}])
def test_compressed_batches(name, options):
    assert texts(name, encode(name, STORIES * 3, **options)) == STORIES * 3
