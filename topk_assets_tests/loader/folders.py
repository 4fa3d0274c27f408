"""Blocks folders in which each block starts with its own number."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def numbered(count, first=0, seq_len=8):
    blocks = np.random.default_rng(first).integers(0, 4, (count, seq_len))
    blocks[:, 0] = np.arange(first, first + count)
    return blocks


def write_folder(path, train, validation=(), *, dtype="uint16", shards=3, group=16, **changes):
    path.mkdir(parents=True, exist_ok=True)
    splits = {}
    for split, blocks, parts in (("train", train, shards), ("validation", validation, 1)):
        names = [f"{split}-{n:05d}-of-{parts:05d}.parquet" for n in range(parts) if len(blocks)]
        for name, rows in zip(names, np.array_split(blocks, parts), strict=False):
            column = pa.FixedSizeListArray.from_arrays(rows.astype(dtype).ravel(), rows.shape[1])
            pq.write_table(pa.table({"input_ids": column}), path / name, row_group_size=group)
        splits[split] = {"blocks": len(blocks), "files": names}
    meta = {"format": "packed-blocks-v1", "seq_len": train.shape[1], "dtype": dtype}
    meta |= {"vocab_size": 60_000, "eos_token_id": 0, "splits": splits}
    (path / "meta.json").write_text(json.dumps(meta | changes))
    return path


def numbers(batches):
    return [batch["input_ids"][:, 0].tolist() for batch in batches]


def stored(folder, split):
    files = sorted(folder.glob(f"{split}-*.parquet"))
    return [row for file in files for row in pq.read_table(file)["input_ids"].to_pylist()]


def rows(batches):
    return [row for batch in batches for row in batch["input_ids"].tolist()]
