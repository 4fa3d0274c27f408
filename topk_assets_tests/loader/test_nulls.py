import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets_tests.loader.folders import numbered, write_folder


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
