"""`TorchStreamLoader` beside streaming `datasets` with `tokenizers`, on the same Parquet file.

    python -m benchmarks.loader_stream FILE TOKENIZER_FOLDER [--tokens N] [--workers N] [--ranks N]

Each reader has a process of its own, and gives shuffled blocks of 512 until it has `--tokens`. The
time includes its set-up but not its imports. Only ours repairs the text and holds some of it out.

With `--ranks`, it instead compares one of that many ranks with `share_work` and without, in turns:
the CPU time for its part of `--tokens`, and then for a new loader's first batch after that state.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.loader import clocks, spread
from benchmarks.measure import measure
from topk_assets import Tokenizer
from topk_assets.loader import StreamLoader

SEQ_LEN, BATCH_SIZE, BUFFER = 512, 32, 10_000


def with_datasets(file: Path, folder: Path, workers: int) -> Iterable[dict[str, Any]]:
    import datasets
    from torch.utils.data import DataLoader

    tokenizer = Tokenizer(folder)

    def pack(rows: dict[str, Any]) -> dict[str, Any]:
        encoded = tokenizer.enc.encode_batch_fast(rows["text"], add_special_tokens=False)
        ids = np.concatenate([[*each.ids, tokenizer.eos_id] for each in encoded])
        return {"input_ids": list(ids[: len(ids) // SEQ_LEN * SEQ_LEN].reshape(-1, SEQ_LEN))}

    rows = datasets.IterableDataset.from_parquet(str(file), columns=["text"])
    blocks = rows.map(pack, batched=True, remove_columns="text").shuffle(0, buffer_size=BUFFER)
    return DataLoader(blocks, BATCH_SIZE)  # one file cannot be divided among its workers


def with_ours(file: Path, folder: Path, workers: int) -> Iterable[dict[str, Any]]:
    from topk_assets.loader import TorchStreamLoader

    shape = {"batch_size": BATCH_SIZE, "seq_len": SEQ_LEN, "shuffle_buffer": BUFFER}
    return TorchStreamLoader(file, folder, num_workers=workers, **shape)


READERS = {"datasets + tokenizers": with_datasets, "TorchStreamLoader": with_ours}


def time_reader(args: argparse.Namespace) -> None:
    for module in ("torch", "datasets", "numba", "topk_assets.loader"):
        __import__(module)
    memory, started = psutil.Process().memory_info(), clocks()
    batches = READERS[args.reader](args.file, args.tokenizer, args.workers)
    steps = args.tokens // (SEQ_LEN * BATCH_SIZE)
    tokens = sum(batch["input_ids"].numel() for batch in islice(batches, steps))
    del batches  # ends the workers, so that their time counts
    speeds = tokens / np.subtract(clocks(), started)
    print(json.dumps([*speeds, (memory.rss - memory.shared) / 1e6]))


def time_rank(args: argparse.Namespace, tokenizer: Tokenizer, share_work: bool) -> list[float]:
    def loader() -> StreamLoader:
        options = {"share_work": True, "total_tokens": 2 * args.tokens} if share_work else {}
        place = "train", BATCH_SIZE, 0, args.ranks - 1, args.ranks
        return StreamLoader(args.file, tokenizer, *place, seq_len=SEQ_LEN, **options)

    steps, started = args.tokens // (SEQ_LEN * BATCH_SIZE * args.ranks), time.process_time()
    unbroken = loader()
    if sum(1 for _ in islice(unbroken, steps)) < steps:
        sys.exit(f"{args.file} has fewer than {args.tokens:,} tokens. Lower --tokens.")
    saved = time.process_time()
    (resumed := loader()).load_state_dict(unbroken.state_dict())
    batch, ended = next(iter(resumed)), time.process_time()
    if not np.array_equal(batch["input_ids"], next(iter(unbroken))["input_ids"]):
        sys.exit("The resumed loader gave another batch.")
    return [saved - started, ended - saved]


def compare_ranks(args: argparse.Namespace) -> None:
    tokenizer = Tokenizer(args.tokenizer)
    next(iter(StreamLoader(args.file, tokenizer, shuffle_buffer=1)))  # loads the compiled kernels
    rounds = [
        [time_rank(args, tokenizer, share_work) for share_work in (False, True)]
        for _ in range(args.rounds)
    ]
    print(f"CPU time of one of {args.ranks} ranks, for {args.tokens:,} tokens over all of them")
    for work, (whole, shared) in zip(("Steps", "Resuming"), np.transpose(rounds), strict=True):
        print(
            f"  {work:<10}{spread(whole, ' s')}, with share_work {spread(shared, ' s')}: "
            f"{spread(whole / shared, 'x')}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("--tokens", type=int, default=50_000_000)
    parser.add_argument("--workers", type=int, default=0, help="for ours")
    parser.add_argument("--ranks", type=int)
    parser.add_argument("--rounds", type=int, default=3, help="with --ranks")
    parser.add_argument("--reader", choices=READERS, help=argparse.SUPPRESS)
    if (args := parser.parse_args()).reader:
        return time_reader(args)
    if args.ranks:
        return compare_ranks(args)

    baseline = None
    for name in READERS:
        command = [sys.executable, "-m", "benchmarks.loader_stream", *sys.argv[1:]]
        run = measure([*command, "--reader", name], {"OMP_NUM_THREADS": "1"})
        [(*speeds, imports_mb)] = (json.loads(line) for _, line in run.lines if line[0] == "[")
        by_clock, by_cpu = np.divide(speeds, baseline := baseline or speeds)
        print(
            f"{name:<23}{speeds[0] / 1e6:5.1f} M tokens/s ({by_clock:4.1f}x), "
            f"{speeds[1] / 1e6:5.1f} M a CPU second ({by_cpu:4.1f}x), "
            f"{max(run.peak_mb - imports_mb, 0):,.0f} MB beyond imports"
        )


if __name__ == "__main__":
    main()
