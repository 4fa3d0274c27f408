"""Shards read as flat columns, against Arrow's reading of them as lists."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.fuzz.block_folders import numbered, write_folder
from topk_assets.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.tokens import flat_ids

FLAT = {
    "as we write": {"write_statistics": False},
    "as the script writes": {},
    "many pages": {"data_page_size": 500, "dictionary_pagesize_limit": 500, "write_batch_size": 64},
    "a long row group": {"row_group_size": 2500},
}
AS_LISTS = {
    "version 1 pages": {"data_page_version": "1.0"},
    "checksums": {"write_page_checksum": True},
    "snappy": {"compression": "snappy"},
    "no dictionary": {"use_dictionary": False},
}


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
@pytest.mark.parametrize("layout", [*FLAT, *AS_LISTS])
def test_every_layout_gives_its_ids(layout, dtype, monkeypatch):
    ids = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(2500, 24), dtype=dtype)
    ids[::3, 5:] = 0  # runs, as of padding
    table = pa.table(
        {"n": range(2500), "input_ids": pa.FixedSizeListArray.from_arrays(ids.ravel(), 24)}
    )
    options = {"row_group_size": 1024, "data_page_version": "2.0", "compression": "zstd"}
    pq.write_table(table, file := io.BytesIO(), **options | (FLAT | AS_LISTS)[layout])
    flattened, flatten = [], flat_ids._flatten
    monkeypatch.setattr(flat_ids, "_flatten", lambda *a: flattened.append(a[1]) or flatten(*a))

    parts = [part.to_numpy() for part in flat_ids.read_ids(file)]
    assert [len(part) // 24 for part in parts] == [1024, 1024, 452] and parts[0].dtype == dtype
    np.testing.assert_equal(np.concatenate(parts), ids.ravel())
    assert sum(flattened) == (2500 if layout in FLAT else 0)


@pytest.mark.parametrize("last", [None, [1, 2, 3, 4, 5, 6, 7, None]])
def test_a_null_is_never_taken_for_an_id(tmp_path, last):
    folder = write_folder(tmp_path / "blocks8", numbered(99))
    shard = next(folder.glob("train-*"))
    column = pa.array([*numbered(32).tolist(), last], pa.list_(pa.uint16(), 8))
    pq.write_table(
        pa.table({"input_ids": column}), shard, data_page_version="2.0", compression="zstd"
    )
    with pytest.raises(TopkError, match=shard.name):
        BlockLoader(folder)
