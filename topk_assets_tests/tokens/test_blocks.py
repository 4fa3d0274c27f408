"""The number of files of training blocks, when the recipe leaves it open."""

import numpy as np
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.tokens.blocks import deal_train
from topk_assets.tokens.packers import PACKERS


class Stories:
    """All that a packer needs of a token file to plan its blocks."""

    def __init__(self, count, length):
        self.tokens, self.lengths = count * length, lambda: np.full(count, length)


def deal(packing, count, length=8, num_shards=None, most=None):
    packer = PACKERS[packing]([Stories(count, length)], 8)
    dealt = deal_train(packer, num_shards=num_shards, seed=0, most=most, subject="They")
    return packer, {name: numbers.tolist() for name, numbers in dealt.items()}


def test_at_most_a_hundredth_is_lost_and_a_large_corpus_gets_sixteen():
    for blocks in range(1, 1700):
        files = deal("stream", blocks)[1]
        assert 0.99 * blocks <= sum(map(len, files.values())) <= blocks
        assert len({*map(len, files.values())}) == 1
        if blocks >= 1500:
            assert files == deal("stream", blocks, num_shards=16)[1]


@pytest.mark.parametrize(("blocks", "shards"), [(1, 1), (32, 16), (77, 1), (101, 4), (409, 8)])
@pytest.mark.parametrize("packing", PACKERS)
def test_the_arms_of_a_study_get_the_same_files(packing, blocks, shards):
    for more in (0, 1, 9):
        files = deal(packing, blocks + more, most=blocks)[1]
        assert [*map(len, files.values())] == [blocks // shards] * shards


@pytest.mark.parametrize("length", [4, 5], ids=["two a block", "one a block"])
def test_whole_stories_are_all_kept_in_few_more_blocks(length):
    for count in [*range(1, 300), 3190, 3191, 3198]:
        packer, files = deal("whole", count, length)
        numbers = np.concatenate([*files.values()])
        assert packer.lengths(numbers).sum() == count * length
        assert len(numbers) <= 1.01 * -(-count // (8 // length))


def test_many_whole_stories_get_sixteen_files():
    assert deal("whole", 3002, 4)[1] == deal("whole", 3002, 4, num_shards=16)[1]


def test_no_block_is_not_blamed_on_the_files():
    with pytest.raises(TopkError, match=r"make 0 blocks\.\nLower blocks\.seq_len"):
        deal("stream", 1, length=7)
