"""Time and memory of `packing: whole`, beside `stream` on the same token files.

    python -m benchmarks.packing BUILD_FOLDER [--stories N]

Each packer plans the blocks of the build's cached tokens, repeated up to N stories, and one process
writes one of 16 train shards. Nothing else in a build depends on the packer.
"""

import argparse
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.measure import measure
from topk_assets.tokens import blocks as dealing
from topk_assets.tokens.blocks import BlockFile
from topk_assets.tokens.packers import PACKERS
from topk_assets.tokens.tokenized import TokenFile

_SEQ_LEN = 512


def pack(build: Path, stories: int, packing: str) -> None:
    dtype, files = np.dtype(np.uint16), []
    cached = sorted(build.glob(".topk/cache/token-ids/*.lengths"))
    for path in cycle(cached):
        files.append(TokenFile(path.with_suffix(""), dtype))
        if (stories := stories - files[-1].documents) <= 0:
            break
    packer = PACKERS[packing](files, _SEQ_LEN)
    dealt = dealing.deal_train(packer, num_shards=16, seed=0, most=None, subject="The tokens")
    name, numbers = dealt.popitem()
    with tempfile.TemporaryDirectory() as folder:
        BlockFile(name, packer, _SEQ_LEN, dtype, numbers, pad_id=0).write(Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the packers on one build's tokens.")
    parser.add_argument("build", type=Path, metavar="BUILD_FOLDER", help="of at most 65,536 ids")
    parser.add_argument("--stories", type=int, default=1_000_000)
    parser.add_argument("--only", choices=PACKERS, help="run this one, and measure nothing")
    args = parser.parse_args()
    if args.only:
        pack(args.build, args.stories, args.only)
        return
    pack(args.build, 100_000, "whole")  # compiles the kernels
    command = [sys.executable, "-m", "benchmarks.packing", *sys.argv[1:], "--only"]
    stream, whole = (measure([*command, packing]) for packing in ("stream", "whole"))
    time, memory = whole.seconds / stream.seconds, whole.peak_mb / stream.peak_mb
    print(f"stream  {stream}\nwhole   {whole}: {time:.2f}x the time, {memory:.2f}x the memory")


if __name__ == "__main__":
    main()
