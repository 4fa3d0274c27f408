import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.errors import TopkError
from topk_assets_tests.sources.corpora import encode, read_all, snapshot, stories, write


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_every_string_type_beside_nested_columns(tmp_path, kind):
    texts = ["a", None, "b", "a"]
    table = pa.table({"meta": [{"text": "no", "n": 1}] * 4, "text": pa.array(texts, kind)})
    assert read_all(write(tmp_path / "A.PARQUET", table)) == texts


def test_only_the_text_column_is_fingerprinted(tmp_path):
    def fingerprint(meta, text):
        path = write(tmp_path / "a.parquet", pa.table({"meta": [meta], "text": [text]}))
        return snapshot(path).range(0, 1).fingerprint

    assert fingerprint({"a": 1, "b": 2}, "x") == fingerprint({"a": "other"}, "x")
    assert fingerprint({"a": 1, "b": 2}, "x") != fingerprint({"a": 1, "b": 2}, "y")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"id": [1], "story": ["a"]}), "no column 'text'. Its columns: 'id', 'story'"),
        (pa.table({"text": [1]}), "holds int64, not text"),
        (pa.table({"text": [["a"]]}), "holds list"),
        (pa.table([["a"], ["b"]], names=["text", "text"]), "several columns named 'text'"),
    ],
)
def test_wrong_columns(tmp_path, table, message):
    with pytest.raises(TopkError, match=message):
        snapshot(write(tmp_path / "a.parquet", table))


@pytest.mark.parametrize("keep", [slice(0), slice(-20), slice(-30, None)])
def test_a_truncated_file(tmp_path, keep):
    with pytest.raises(TopkError, match=r"a\.parquet, footer: damaged"):
        snapshot(write(tmp_path / "a.parquet", encode("a.parquet", stories(30))[keep]))


@pytest.mark.parametrize("damage", ["page header", "invalid UTF-8"])
def test_a_damaged_row_group_is_named_only_if_it_is_read(tmp_path, damage):
    path = write(tmp_path / "a.parquet", stories(30), compression="none", use_dictionary=False)
    content = bytearray(path.read_bytes())
    offset = pq.read_metadata(path).row_group(2).column(0).data_page_offset
    if damage == "invalid UTF-8":
        offset = content.index(b"story 17")
    content[offset : offset + 4] = b"\xff" * 4
    path.write_bytes(content)
    assert read_all(path, 14) == stories(14)
    with pytest.raises(TopkError, match=r"a\.parquet, row group 2: damaged"):
        read_all(path)


def test_one_huge_row_group_is_not_loaded_whole(tmp_path):
    texts = [f"{number:01000}" for number in range(40_000)]
    path = write(tmp_path / "a.parquet", texts, row_group_size=len(texts), compression="none")
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in snapshot(path).range(0, 40_000).read(500)]
    assert len(held) == 80
    assert max(held) < path.stat().st_size / 4
