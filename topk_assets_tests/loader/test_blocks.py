"""Which blocks come when, on which rank, and with which labels."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.loader.blocks import shuffled
from topk_assets.loader.epochs import BatchMaker
from topk_assets_tests.helpers import run
from topk_assets_tests.loader.folders import numbered, numbers, rows, stored, write_folder


def test_loading_imports_no_heavy_library(folder):
    code = "import sys, topk_assets.loader as l; list(l.BlockLoader(sys.argv[1]))\n"
    code += "print(*{'dagster', 'numba', 'torch', 'pandas', 'numpy'} & set(sys.modules))"
    assert run(sys.executable, "-c", code, folder).stdout == "numpy\n"


@pytest.mark.parametrize("total", [1, 2, 3, 255, 256, 257, 1024, 1025, 70_001])
def test_the_order_is_a_permutation(total):
    assert np.array_equal(np.sort(shuffled(np.arange(total), total, 5, 1)), np.arange(total))


def test_the_order_is_well_mixed():
    total = 100_000
    order = shuffled(np.arange(total), total, 0, 0)
    for other in (np.arange(total), np.roll(order, 1), shuffled(np.arange(total), total, 0, 1)):
        table = np.histogram2d(order, other, bins=20)[0]
        chi_square = ((table - 250) ** 2 / 250).sum()
        assert 260 < chi_square < 480  # 361 degrees of freedom; 4 deviations


def test_the_order_of_a_trillion_blocks_needs_no_memory():
    some = shuffled(np.arange(10**12 - 1000, 10**12), 10**12, 0, 0)
    assert len(set(some)) == 1000 and 0 <= some.min() < 10**10 < some.max() < 10**12


def test_each_loop_is_an_epoch_set_by_seed_and_number(folder):
    loader = BlockLoader(folder, batch_size=10)
    first, second = rows(loader), rows(loader)
    assert sorted(first) == sorted(second) == stored(folder, "train") and first != second
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert rows(loader) == second
    assert rows(BlockLoader(folder, batch_size=10)) == first
    assert rows(BlockLoader(folder, batch_size=10, seed=1)) not in (first, second)


@pytest.mark.parametrize("split", ["train", "validation"])
@pytest.mark.parametrize("world", [2, 3, 12])
def test_ranks_share_out_the_same_global_batches(folder, monkeypatch, split, world):
    expected = numbers(BlockLoader(folder, split, 12))
    monkeypatch.setattr("topk_assets.loader.blocks._BLOCKS_AT_ONCE", 5)
    ranks = [BlockLoader(folder, split, 12 // world, 0, rank, world) for rank in range(world)]
    assert {len(rank) for rank in ranks} == {len(expected)}
    together = [np.concatenate(step).tolist() for step in zip(*map(numbers, ranks), strict=True)]
    assert together == expected
    assert len(set(np.concatenate(together))) == {"train": 96, "validation": 25}[split]


def test_validation_comes_whole_and_as_stored(folder):
    for batch_size, sizes in {12: [12, 12, 1], 25: [25], 64: [25]}.items():
        loader = BlockLoader(folder, "validation", batch_size)
        assert [len(batch["input_ids"]) for batch in loader] == sizes
        assert rows(loader) == stored(folder, "validation")


def test_a_rank_with_no_block_left_gets_a_batch_of_no_rows(folder):
    options = {"labels": "shifted", "position_ids": True, "document_ids": True}
    *_, last = BlockLoader(folder, "validation", 6, rank=1, world_size=2, **options)
    assert [array.shape for array in last.values()] == [(0, 8)] * 4


def test_wide_ids_arrive_whole(tmp_path):
    blocks = numbered(6, first=70_000)
    folder = write_folder(tmp_path / "wide", blocks, dtype="uint32", vocab_size=100_000)
    [batch] = BlockLoader(folder, batch_size=6)
    assert list(batch) == ["input_ids"] and batch["input_ids"].dtype == np.int64
    assert sorted(rows([batch])) == blocks.tolist()


@settings(max_examples=40)
@given(st.integers(1, 4), st.integers(1, 9), st.integers(0, 99))
def test_labels_and_ids_agree_with_a_plain_loop(height, width, seed):
    blocks = np.random.default_rng(seed).integers(0, 3, (height, width)).astype(np.uint16)
    batch = BatchMaker(2, "shifted", position_ids=True, document_ids=True)(blocks)
    for row, ids in enumerate(blocks.tolist()):
        positions, documents = [0], [0]
        for token in ids[:-1]:
            positions.append(0 if token == 2 else positions[-1] + 1)
            documents.append(documents[-1] + (token == 2))
        expected = [ids, [*ids[1:], -100], positions, documents]
        assert [array[row].tolist() for array in batch.values()] == expected


def test_masking_labels_in_place_leaves_the_inputs(folder):
    batch = next(iter(BlockLoader(folder, "validation", labels="hf")))
    assert batch["labels"].tolist() == stored(folder, "validation")
    batch["labels"][:] = -100
    assert rows([batch]) == stored(folder, "validation")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be a whole number of at least 1"),
        ({"batch_size": 2.0}, "batch_size must be"),
        ({"seed": None}, "seed must be"),
        ({"rank": 2, "world_size": 2}, "rank=2 must be below"),
        ({"batch_size": 51, "world_size": 2}, "100 train blocks, too few for one step"),
        ({"split": "test"}, "Use train or validation"),
        ({"labels": True}, "Use 'shifted'"),
    ],
)
def test_mistakes_are_named(folder, options, message):
    with pytest.raises(TopkError, match=message):
        BlockLoader(folder, **options)


def test_no_validation_block_is_an_error(tmp_path):
    with pytest.raises(TopkError, match="no validation block"):
        BlockLoader(write_folder(tmp_path / "blocks", numbered(9)), "validation")


@pytest.mark.parametrize("width", [1, 255, 256, 257, 65_537])
def test_positions_and_document_ids_do_not_wrap_in_long_blocks(width):
    make = BatchMaker(eos_id=0, position_ids=True, document_ids=True)
    batch, counting = make(np.repeat([[1], [0]], width, axis=1)), np.arange(width)
    np.testing.assert_equal(batch["position_ids"], np.array([counting, 0 * counting]))
    np.testing.assert_equal(batch["document_ids"], np.array([0 * counting, counting]))
