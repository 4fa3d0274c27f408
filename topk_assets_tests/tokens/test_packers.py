import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine import story_files as stories
from topk_assets.tokens.packers import StreamPacker
from topk_assets.tokens.tokenized import TokenFile
from topk_assets_tests.helpers import build


@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(1, 12))
def test_blocks_run_across_files(tmp_path_factory, lengths, seq_len):
    folder = tmp_path_factory.mktemp("stream")
    tokens = np.arange(sum(lengths), dtype=np.uint16)
    files = tuple(folder / f"{number}" for number in range(len(lengths)))
    for file, part in zip(files, np.split(tokens, np.cumsum(lengths)[:-1]), strict=True):
        part.tofile(file)
    count = len(tokens) // seq_len
    numbers = np.random.default_rng(0).permutation(count)[: count // 2 + 1]
    blocks = StreamPacker([TokenFile(file, tokens.dtype) for file in files], seq_len).take(numbers)
    assert np.array_equal(blocks, tokens[: count * seq_len].reshape(-1, seq_len)[numbers])


def test_story_files_do_not_depend_on_batching(tmp_path, monkeypatch):
    table = pq.read_table(build(tmp_path / "out") / "data" / "train-00000.parquet")
    monkeypatch.setattr(stories, "_ROW_GROUP_BYTES", 3000)
    for size in (1, 7, 100):
        with stories.StoryWriter(
            tmp_path / f"{size}.parquet", stories.schema_of(passages=False)
        ) as writer:
            for batch in table.to_batches(size):
                writer.write(batch)
    assert len({(tmp_path / f"{size}.parquet").read_bytes() for size in (1, 7, 100)}) == 1
    batches = list(stories.read_texts(tmp_path / "7.parquet"))
    assert len(batches) > 2
    assert pa.concat_arrays(batches).to_pylist() == table["text"].to_pylist()
