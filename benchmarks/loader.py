"""The loader beside `datasets` with a `DataLoader`, on the same blocks and from empty caches.

    python -m benchmarks.loader BLOCKS [--copies N] [--batch-size N] [--workers N] [--rounds N]

Each reader has a process of its own and gives shuffled int64 tensors: the ids alone, and then with
shifted labels, position ids and document ids. Its first epoch includes all its set-up (decoding
into its cache) but not its imports. Ratios are given by the clock and by CPU time, which other work
on the machine disturbs less but which counts every decoding thread. `--copies` repeats the shards,
to show that memory does not grow with the data. The readers take turns, and each figure is the
median of the rounds, with their range. A ratio is of the two runs of one round.
"""

import argparse
import json
import resource
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.measure import measure
from topk_assets.tokens.blocks import BlockFolder

Epoch = Callable[[], Iterable[dict[str, Any]]]
BASELINE, OURS = "datasets + DataLoader", "TorchBlockLoader"


def with_datasets(folder: Path, batch_size: int, workers: int, all_fields: bool) -> Epoch:
    import datasets
    from torch.utils.data import DataLoader

    files = sorted(map(str, folder.glob("train-*.parquet")))
    rows = datasets.Dataset.from_parquet(files).with_format("torch")
    eos_id = json.loads((folder / "meta.json").read_text())["eos_token_id"]
    collate = partial(collate_fields, eos_id if all_fields else None)
    loader = DataLoader(
        rows, batch_size, shuffle=True, drop_last=True, num_workers=workers, collate_fn=collate
    )
    return lambda: loader


def collate_fields(eos_id: int | None, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields as one would make them in torch, a whole batch at a time."""
    import torch

    ids = torch.stack([row["input_ids"] for row in rows]).long()
    if eos_id is None:
        return {"input_ids": ids}
    follows_end = torch.nn.functional.pad(ids[:, :-1] == eos_id, (1, 0))
    columns = torch.arange(ids.shape[1])
    return {
        "input_ids": ids,
        "labels": torch.nn.functional.pad(ids[:, 1:], (0, 1), value=-100),
        "position_ids": columns - (columns * follows_end).cummax(1).values,
        "document_ids": follows_end.cumsum(1),
    }


def with_ours(folder: Path, batch_size: int, workers: int, all_fields: bool) -> Epoch:
    from topk_assets.loader import TorchBlockLoader

    fields = {"labels": "shifted", "position_ids": True, "document_ids": True} if all_fields else {}
    loader = TorchBlockLoader(folder, batch_size=batch_size, **fields)
    return lambda: loader


READERS = {BASELINE: with_datasets, OURS: with_ours}


def clocks() -> tuple[float, float]:
    """The clock, and the CPU time of this process and of the workers that have ended."""
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), time.process_time() + workers.ru_utime + workers.ru_stime


def time_reader(name: str, folder: Path, batch_size: int, workers: int, all_fields: bool) -> None:
    for module in ("torch", "datasets", "topk_assets.loader"):
        __import__(module)
    memory, times = psutil.Process().memory_info(), [clocks()]
    epoch = READERS[name](folder, batch_size, workers, all_fields)
    for _ in range(2):
        tokens = sum(batch["input_ids"].numel() for batch in epoch())
        times.append(clocks())
    print(json.dumps([tokens, np.diff(times, axis=0).tolist(), (memory.rss - memory.shared) / 1e6]))


def spread(values: Iterable[float], unit: str) -> str:
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return f"{middle:.1f}{unit} ({low:.1f} to {high:.1f})"


def compare(command: list[object], cache: Path, rounds: int) -> None:
    # One thread, or torch's would spin over these small batches and be counted as CPU time.
    env = {"TOPK_CACHE": str(cache), "HF_DATASETS_CACHE": str(cache), "OMP_NUM_THREADS": "1"}
    seconds, memory, counts = defaultdict(list), defaultdict(list), set()
    for name in [*READERS] * rounds:
        run = measure([*command, "--reader", name], env)
        shutil.rmtree(cache)
        [(tokens, taken, imports_mb)] = (
            json.loads(line) for _, line in run.lines if line[0] == "["
        )
        counts.add(tokens)
        seconds[name].append(taken)
        memory[name].append(max(run.peak_mb - imports_mb, 0))
    if len(counts) > 1:
        sys.exit(f"The readers gave different numbers of tokens: {counts}")
    for number, epoch in enumerate(("first", "next")):
        base, ours = (np.array(seconds[name])[:, number] for name in (BASELINE, OURS))
        by_clock, by_cpu = (base / ours).T
        print(f"  The {epoch} epoch: {spread(by_clock, 'x')}, by CPU time {spread(by_cpu, 'x')}")
        for name, times in ((BASELINE, base), (OURS, ours)):
            print(f"    {name:<23}{spread(tokens / times[:, 0] / 1e6, ' M tokens/s')}")
    for name in READERS:
        print(f"  {name:<25}{spread(memory[name], ' MB')} beyond imports")


def repeat_shards(source: BlockFolder, copies: int, folder: Path) -> Path:
    folder.mkdir()
    files = source.files("train") * copies
    names = [f"train-{number:05d}.parquet" for number in range(len(files))]
    for file, name in zip(files, names, strict=True):
        shutil.copyfile(file, folder / name)
    splits = {"train": {"blocks": source.count("train") * copies, "files": names}}
    (folder / "meta.json").write_text(json.dumps(source.meta | {"splits": splits}))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=0, help="for the baseline; ours has none")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--reader", choices=READERS, help=argparse.SUPPRESS)
    parser.add_argument("--all-fields", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.reader:
        return time_reader(args.reader, args.blocks, args.batch_size, args.workers, args.all_fields)

    with tempfile.TemporaryDirectory() as scratch:
        folder = repeat_shards(BlockFolder.open(args.blocks), args.copies, Path(scratch, "blocks"))
        cache = Path(scratch, "cache")
        command = [sys.executable, "-m", "benchmarks.loader", folder]
        command += ["--batch-size", args.batch_size, "--workers", args.workers]
        print(f"{BlockFolder.open(folder).count('train'):,} blocks, as ids alone")
        compare(command, cache, args.rounds)
        print("With labels, position ids and document ids")
        compare([*command, "--all-fields"], cache, args.rounds)


if __name__ == "__main__":
    main()
