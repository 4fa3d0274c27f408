"""Blocks cut from one stream, and blocks of whole documents."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine import story_files as stories
from topk_assets.engine.errors import TopkError
from topk_assets.tokens import tokenized
from topk_assets.tokens.blocks import deal_train, describe
from topk_assets.tokens.packers import StreamPacker, WholePacker, count_blocks, fit
from topk_assets.tokens.tokenized import TokenFile, Tokenized
from topk_assets_tests.helpers import build, read_json


@pytest.mark.parametrize("bytes_a_fault", [0, 1 << 30], ids=["read", "mapped"])
@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(1, 12))
def test_blocks_run_across_files(tmp_path_factory, bytes_a_fault, lengths, seq_len):
    folder = tmp_path_factory.mktemp("stream")
    tokens = np.arange(sum(lengths), dtype=np.uint16)
    files = tuple(folder / f"{number}" for number in range(len(lengths)))
    for file, part in zip(files, np.split(tokens, np.cumsum(lengths)[:-1]), strict=True):
        part.tofile(file)
    count = len(tokens) // seq_len
    numbers = np.random.default_rng(0).permutation(count)[: count // 2 + 1]
    packer = StreamPacker([TokenFile(file, tokens.dtype) for file in files], seq_len)
    with mock.patch.object(tokenized, "_BYTES_A_FAULT", bytes_a_fault):
        blocks = packer.take(numbers)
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


def numbered(folder, *files):
    """Documents of these lengths, in which each token is its own place."""
    written, start = [], 0
    for number, lengths in enumerate(files):
        ids = np.arange(start, start := start + sum(lengths))
        documents = Tokenized(ids, np.array(lengths, np.int64))
        written.append(TokenFile(folder / f"{number}", np.dtype(np.uint16)).write([documents]))
    return written


def contents(packer, numbers):
    rows = zip(packer.take(numbers), packer.lengths(numbers), strict=True)
    return [row[:length].tolist() for row, length in rows]


def deal(packer, num_shards, most=None):
    return deal_train(packer, num_shards=num_shards, seed=0, most=most, subject="They")


@given(
    st.lists(st.lists(st.integers(1, 40), max_size=20), min_size=1, max_size=4).filter(any),
    st.integers(1, 32),
    st.integers(0, 20),
)
def test_every_token_is_kept_and_only_long_documents_are_split(
    tmp_path_factory, files, seq_len, more
):
    packer = WholePacker(numbered(tmp_path_factory.mktemp("whole"), *files), seq_len)
    pieces, tails, start = {}, set(), 0
    for length in (length for file in files for length in file):
        document = [*range(start, start := start + length)]
        pieces |= {document[at]: document[at : at + seq_len] for at in range(0, length, seq_len)}
        tails |= set(document[seq_len::seq_len])
    wanted = len(packer) + more
    packer.spread(wanted)
    assert len(packer) == min(wanted, len(pieces))

    numbers = np.random.default_rng(0).permutation(len(packer))
    blocks = contents(packer, numbers)
    assert contents(packer, numbers[::3]) == blocks[::3]
    for block in blocks:
        firsts = [token for token in block if token in pieces]
        assert firsts and block == [token for first in firsts for token in pieces.pop(first)]
        assert firsts == sorted(firsts, key=lambda first: (first not in tails, first))
    assert not pieces


def test_two_short_pieces_are_taken_where_best_fit_would_leave_a_gap():
    counts = np.bincount([5, 4, 3, 3, 3, 2], minlength=11) * 1000
    assert count_blocks(fit(counts)) == 2000  # best fit needs 2,200


def test_equal_shards_spread_the_stories_or_say_why_they_cannot(tmp_path):
    packer = WholePacker(numbered(tmp_path, [4] * 18), 8)
    counts = describe(packer, deal(packer, 4), 8, None)
    expected = {"blocks": 12, "blocks_dropped": 0, "padding": 24, "fill": 0.75}
    assert counts.items() >= expected.items()
    with pytest.raises(TopkError, match=r"9 blocks of one story each(.|\n)*Leave out blocks"):
        deal(WholePacker(numbered(tmp_path, [5] * 9), 8), 4)
    with pytest.raises(TopkError, match="3 blocks, too few for 4 shards"):
        deal(WholePacker(numbered(tmp_path, [2] * 3), 8), 4)


@pytest.mark.parametrize("kind", [StreamPacker, WholePacker])
def test_a_number_of_blocks_is_drawn_at_random_and_the_rest_counted(tmp_path, kind):
    packer = kind(numbered(tmp_path, [8] * 101), 8)
    dealt = deal(packer, 4, most=22)
    expected = {"blocks": 20, "blocks_dropped": 2, "blocks_left_out": 79, "blocks_per_shard": 5}
    assert describe(packer, dealt, 8, 22).items() >= expected.items()
    numbers = np.concatenate([*dealt.values()])
    assert len(set(numbers)) == 20 and numbers.min() < 25 and numbers.max() > 75
    with pytest.raises(TopkError, match="101 blocks, but 104 are needed"):
        deal(packer, 4, most=105)
    with pytest.raises(TopkError, match="3 may be kept, too few for 4 shards"):
        deal(packer, 4, most=3)


@pytest.mark.slow
@pytest.mark.parametrize("vocabulary", [{"k": 300}, {"k": 1000}, None], ids=str)
def test_real_stories_fill_98_percent(tmp_path, shared, vocabulary):
    out = build(
        tmp_path / "out",
        source=str(shared / "data" / "tinystories-gpt4"),
        vocabulary=vocabulary,
        blocks={"seq_len": 512, "num_shards": 1, "packing": "whole"},
        shard_size=None,
        val_frac=None,
    )
    train = read_json(out / "blocks512" / "meta.json")["splits"]["train"]
    lengths = pq.read_table(out / "blocks512" / train["files"][0])["length"].to_numpy()
    assert lengths.sum() == train["tokens"] and lengths.mean() >= 0.98 * 512
