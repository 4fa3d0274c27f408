"""Which blocks go to which file of a blocks folder, and the count of those that go to none."""

from typing import Any

import numpy as np

from topk_assets.errors import TopkError
from topk_assets.text.columns import Array
from topk_assets.tokens.packers import Packer, PaddingPacker

Dealt = dict[str, Array]  # the block numbers of each file

# Readers that give each rank whole files need a multiple of the ranks, so these are powers of two.
_USUAL_SHARDS = (16, 8, 4, 2)
MOST_LOST = 0.01  # of the train blocks, to equal shards


def deal_train(
    packer: Packer, *, num_shards: int | None, seed: int | None, most: int | None, subject: str
) -> Dealt:
    """Equal shards: of `most` blocks rounded down if it is given, or of as many as can be.

    `subject` starts an error, as in "In blocks512, 900 training tokens".
    """
    num_shards = num_shards or _choose_num_shards(packer, most)
    wanted = _rounded(packer, most, num_shards)
    if isinstance(packer, PaddingPacker):
        packer.spread(wanted)
    if 0 < wanted <= len(packer):
        return _deal(_order(len(packer), seed)[:wanted], "train", num_shards)

    found = f"{subject} make {len(packer):,} blocks"
    if most is not None and wanted:
        raise TopkError(f"{found}, but {wanted:,} are needed.\nKeep more stories.")
    if most is None and len(packer) > num_shards:
        raise TopkError(
            f"{found} of one story each, so {num_shards} equal shards would lose some.\n"
            "Leave out blocks.num_shards (--num-shards), or raise blocks.seq_len (--seq-len)."
        )
    kept = "" if most is None else f", of which {most:,} may be kept"
    if not len(packer) or most == 0:
        raise TopkError(f"{found}{kept}.\nLower blocks.seq_len (--seq-len), or keep more stories.")
    raise TopkError(
        f"{found}{kept}, too few for {num_shards} shards.\nLower blocks.num_shards "
        "(--num-shards), or leave it out."
    )


def _choose_num_shards(packer: Packer, most: int | None) -> int:
    """The most shards that change the number of blocks by no more than `MOST_LOST`."""
    blocks = len(packer) if most is None else most
    for num_shards in _USUAL_SHARDS:
        wanted = _rounded(packer, most, num_shards)
        if abs(wanted - blocks) <= MOST_LOST * blocks:
            if isinstance(packer, PaddingPacker):
                packer.spread(wanted)  # it falls short if no block holds two stories
            if wanted <= len(packer):
                return num_shards
    return 1


def _rounded(packer: Packer, most: int | None, num_shards: int) -> int:
    blocks = len(packer) if most is None else most
    if isinstance(packer, PaddingPacker) and most is None:
        return blocks + -blocks % num_shards  # up, so that no story is lost
    return blocks - blocks % num_shards


def deal_validation(packer: Packer) -> Dealt:
    # Padded blocks are numbered by their stories' lengths, so the first few are no fair sample.
    seed = 0 if isinstance(packer, PaddingPacker) else None
    return _deal(_order(len(packer), seed), "validation", 1) if len(packer) else {}


def describe(packer: Packer, dealt: Dealt, seq_len: int, most: int | None) -> dict[str, Any]:
    """What meta.json says of one split's blocks."""
    blocks = sum(map(len, dealt.values()))
    left_out = 0 if most is None else max(len(packer) - most, 0)
    counts: dict[str, Any] = {"blocks": blocks, "blocks_dropped": len(packer) - left_out - blocks}
    if most is not None:
        counts["blocks_left_out"] = left_out
    if isinstance(packer, PaddingPacker):
        room = blocks * seq_len
        filled = sum(int(packer.lengths(numbers).sum()) for numbers in dealt.values())
        counts |= {"padding": room - filled, "fill": round(filled / max(room, 1), 4)}
    each = blocks // max(len(dealt), 1)
    return counts | {"num_shards": len(dealt), "blocks_per_shard": each, "files": [*dealt]}


def _order(blocks: int, seed: int | None) -> Array:
    return np.arange(blocks) if seed is None else np.random.default_rng(seed).permutation(blocks)


def _deal(order: Array, split: str, num_shards: int) -> Dealt:
    """
    >>> _deal(np.arange(4), "train", 2)["train-00001-of-00002.parquet"]
    array([2, 3])
    """
    return {
        f"{split}-{number:05d}-of-{num_shards:05d}.parquet": numbers
        for number, numbers in enumerate(np.split(order, num_shards))
    }
