"""The loader beside `datasets` with a `DataLoader`, on the same blocks and from empty caches.

    python -m benchmarks.loader BLOCKS [--copies N] [--batch-size N] [--workers N]

Each reader has a process of its own and gives shuffled int64 tensors. Its first epoch includes all
its set-up (decoding into its cache) but not its imports. `--copies` repeats the shards, to show
that memory does not grow with the data.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import measure
from topk_assets.packing.folder import BlockFolder

Epoch = Callable[[], Iterable[dict[str, Any]]]
BASELINE = "datasets + DataLoader"


def with_datasets(folder: Path, batch_size: int, workers: int) -> Epoch:
    import datasets
    from torch.utils.data import DataLoader

    files = sorted(map(str, folder.glob("train-*.parquet")))
    rows = datasets.Dataset.from_parquet(files).with_format("torch")
    loader = DataLoader(rows, batch_size, shuffle=True, drop_last=True, num_workers=workers)
    return lambda: ({"input_ids": batch["input_ids"].long()} for batch in loader)


def with_ours(folder: Path, batch_size: int, workers: int, **options: Any) -> Epoch:
    from topk_assets.loader import TorchBlockLoader

    loader = TorchBlockLoader(folder, batch_size=batch_size, **options)
    return lambda: loader


READERS: dict[str, Callable[[Path, int, int], Epoch]] = {
    BASELINE: with_datasets,
    "TorchBlockLoader": with_ours,
    "  with labels, position and document ids": partial(
        with_ours, labels="shifted", position_ids=True, document_ids=True
    ),
}


def time_reader(name: str, folder: Path, batch_size: int, workers: int) -> None:
    for module in ("torch", "datasets", "topk_assets.loader"):
        __import__(module)
    memory = psutil.Process().memory_info()
    started, speeds = time.perf_counter(), []
    epoch = READERS[name](folder, batch_size, workers)
    for _ in range(2):
        tokens = sum(batch["input_ids"].numel() for batch in epoch())
        speeds.append(tokens / (time.perf_counter() - started))
        started = time.perf_counter()
    print(json.dumps([tokens, *speeds, (memory.rss - memory.shared) / 1e6]))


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
    parser.add_argument("--reader", choices=READERS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.reader:
        return time_reader(args.reader, args.blocks, args.batch_size, args.workers)

    with tempfile.TemporaryDirectory() as scratch:
        folder = repeat_shards(BlockFolder.open(args.blocks), args.copies, Path(scratch, "blocks"))
        cache = Path(scratch, "cache")
        command = [sys.executable, "-m", "benchmarks.loader", folder]
        command += ["--batch-size", args.batch_size, "--workers", args.workers]
        results = {}
        for name in READERS:
            env = {"TOPK_CACHE": str(cache), "HF_DATASETS_CACHE": str(cache)}
            run = measure([*command, "--reader", name], env)
            shutil.rmtree(cache)
            [line] = (line for _, line in run.lines if line.startswith("["))
            tokens, first, later, imports_mb = results[name] = json.loads(line)
            base_tokens, base_first, base_later, _ = results[BASELINE]
            if tokens != base_tokens:
                sys.exit(f"{name} gave {tokens:,} tokens, the baseline {base_tokens:,}")
            print(
                f"{name:<42}first epoch {first / 1e6:6.1f} M tokens/s ({first / base_first:4.1f}x),"
                f" next {later / 1e6:6.1f} ({later / base_later:5.1f}x),"
                f" {max(run.peak_mb - imports_mb, 0):,.0f} MB beyond imports"
            )
        print(f"{tokens:,} tokens an epoch")


if __name__ == "__main__":
    main()
