"""A blocks folder: which blocks go to which Parquet file, and how those are written and read."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import BOOKKEEPING
from topk_assets.engine.texts import Array
from topk_assets.tokens.packers import Packer, PaddingPacker

FORMAT = "packed-blocks-v1"
PADDED_FORMAT = "padded-blocks-v1"  # so that a reader which would train on padding refuses them
_AGAIN = "Build or copy the folder again."

Stamp = tuple[int, int, int]  # changes whenever a file is written or replaced
Dealt = dict[str, Array]  # the block numbers of each file

COLUMN = "input_ids"
LENGTH = "length"  # of padded blocks: the tokens before the padding
ROW_GROUP = 1024
_TOKENS_AT_ONCE = 1 << 24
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
    return counts | {"num_shards": len(dealt), "blocks_per_shard": each, "files": list(dealt)}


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


@dataclass(frozen=True)
class BlockFile:
    name: str
    packer: Packer
    seq_len: int
    dtype: np.dtype[Any]
    numbers: Array
    pad_id: int | None = None  # for a packer that pads

    def write(self, folder: Path) -> int:
        """Returns the highest id written."""
        kind = pa.list_(pa.from_numpy_dtype(self.dtype), self.seq_len)
        fields = [(COLUMN, kind)]
        if isinstance(self.packer, PaddingPacker):
            fields.append((LENGTH, pa.uint32()))
        step = max(_TOKENS_AT_ONCE // (self.seq_len * ROW_GROUP), 1) * ROW_GROUP
        highest = 0
        with pq.ParquetWriter(
            folder / self.name,
            pa.schema(fields),
            compression="zstd",
            write_statistics=False,
            write_batch_size=1 << 16,
        ) as writer:
            for start in range(0, len(self.numbers), step):
                numbers = self.numbers[start : start + step]
                ids, beside = self.packer.take(numbers), {}
                if isinstance(self.packer, PaddingPacker):
                    beside[LENGTH] = lengths = self.packer.lengths(numbers).astype(np.uint32)
                    ids[is_padding(lengths, self.seq_len)] = self.pad_id
                column = pa.FixedSizeListArray.from_arrays(pa.array(ids.ravel()), self.seq_len)
                writer.write_table(pa.table({COLUMN: column, **beside}), row_group_size=ROW_GROUP)
                highest = max(highest, int(ids.max()))
        return highest


def is_padding(lengths: Array, seq_len: int) -> Array:
    return np.arange(seq_len, dtype=lengths.dtype) >= lengths[:, None]


@dataclass(frozen=True)
class BlockFolder:
    """A folder checked against its `meta.json`. Reading a shard that has changed since fails."""

    path: Path
    meta: dict[str, Any]
    stamps: dict[str, Stamp]

    @classmethod
    def open(cls, path: Path) -> Self:
        """`path` is a blocks folder, or a build that has only one."""
        named = _find(path).absolute()
        path = named.resolve()
        meta = _read_meta(path / "meta.json")
        stamps = {}
        for name in (name for split in meta["splits"].values() for name in split["files"]):
            with _explaining(path / name):
                stamps[name] = _stamp((path / name).stat())
        # Shards move in one by one, so an old and a new one can stand side by side.
        incoming = (each.parent / BOOKKEEPING / "installing" / each.name for each in (named, path))
        if any(map(Path.exists, incoming)) or _read_meta(path / "meta.json") != meta:
            raise TopkError(
                f"A build is replacing {path}, or was killed while doing so.\n"
                "Wait for it to end, or run it again."
            )
        folder = cls(path, meta, stamps)
        for split in meta["splits"]:
            folder._check_count(split)
        return folder

    @property
    def seq_len(self) -> int:
        return int(self.meta["seq_len"])

    @property
    def vocab_size(self) -> int:
        return int(self.meta["vocab_size"])

    @property
    def eos_id(self) -> int:
        return int(self.meta["eos_token_id"])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.meta["dtype"]))

    @property
    def is_padded(self) -> bool:
        return bool(self.meta["format"] == PADDED_FORMAT)

    @property
    def tokenizer_folder(self) -> Path:
        return self.path / "tokenizer"

    def files(self, split: str) -> list[Path]:
        """The shards, in order. A validation split can have none."""
        return [self.path / name for name in self._split(split)["files"]]

    def count(self, split: str) -> int:
        """The number of blocks."""
        return int(self._split(split)["blocks"])

    def count_tokens(self, split: str) -> int:
        """Those in the blocks, without padding."""
        padding = int(self._split(split)["padding"]) if self.is_padded else 0
        return self.count(split) * self.seq_len - padding

    def read(self, split: str) -> Iterator[NDArray[Any]]:
        """The blocks in stored order, as read-only 2-D arrays of at most 1,024. Padding stays."""
        for file in self.files(split):
            yield from self.read_shard(file)

    def read_shard(self, file: Path) -> Iterator[NDArray[Any]]:
        with self._open(file) as stream:
            shard = pq.ParquetFile(stream, pre_buffer=False)
            for rows in shard.iter_batches(ROW_GROUP, columns=[COLUMN], use_threads=False):
                yield self._as_array(rows[COLUMN], file)

    def read_lengths(self, file: Path) -> NDArray[Any]:
        """Where the padding starts in each block of one shard of a padded folder."""
        with self._open(file) as stream:
            rows = pq.ParquetFile(stream).read([LENGTH], use_threads=False)
        column = rows[LENGTH].combine_chunks()
        lengths = np.from_dlpack(column.drop_null())
        if column.null_count or ((lengths < 1) | (lengths > self.seq_len)).any():
            raise TopkError(
                f"{file} has a {LENGTH} that is not from 1 to {self.seq_len}.\n{_AGAIN}"
            )
        return lengths

    def count_shard(self, file: Path) -> int:
        """The number of blocks in one shard, whose columns must be as `meta.json` says."""
        with self._open(file) as stream:
            shard = pq.ParquetFile(stream)
            schema, rows = shard.schema_arrow, int(shard.metadata.num_rows)
        kind = schema.field(COLUMN).type if COLUMN in schema.names else pa.null()
        expected = pa.from_numpy_dtype(self.dtype), self.seq_len
        if not pa.types.is_fixed_size_list(kind) or (kind.value_type, kind.list_size) != expected:
            raise TopkError(
                f"{file}: column {COLUMN} is {kind}, but meta.json says lists of "
                f"{self.seq_len} {self.dtype}.\n{_AGAIN}"
            )
        has_lengths = LENGTH in schema.names and schema.field(LENGTH).type == pa.uint32()
        if has_lengths != self.is_padded:
            raise TopkError(
                f"{file} has {'a' if has_lengths else 'no'} uint32 column {LENGTH}, which marks "
                f"padding, but meta.json says {self.meta['format']}.\n{_AGAIN}"
            )
        return rows

    def digest(self, split: str) -> str:
        """A hash of the shards' bytes. It does not depend on where the folder is."""
        hasher = xxhash.xxh3_128()
        for file in self.files(split):
            with self._open(file) as stream:
                while chunk := stream.read(1 << 16):
                    hasher.update(chunk)
        return hasher.hexdigest()

    def _split(self, split: str) -> dict[str, Any]:
        splits: dict[str, dict[str, Any]] = self.meta["splits"]
        if split not in splits:
            raise TopkError(f"{self.path} has no split {split!r}. Use {' or '.join(splits)}.")
        return splits[split]

    @contextmanager
    def _open(self, file: Path) -> Iterator[BinaryIO]:
        with _explaining(file), file.open("rb") as stream:
            self._check_unchanged(file, stream)
            yield stream
            self._check_unchanged(file, stream)

    def _check_unchanged(self, file: Path, stream: BinaryIO) -> None:
        if _stamp(os.fstat(stream.fileno())) != self.stamps[file.name]:
            raise TopkError(
                f"{file} changed after its folder was opened.\n"
                "Wait for the build that is writing it to end, then start again."
            )

    def _check_count(self, split: str) -> None:
        found = sum(map(self.count_shard, self.files(split)))
        if found != self.count(split):
            raise TopkError(
                f"{self.path}: the {split} shards hold {found:,} blocks, but meta.json says "
                f"{self.count(split):,}.\n{_AGAIN}"
            )

    def _as_array(self, column: pa.FixedSizeListArray, file: Path) -> NDArray[Any]:
        ids = column.flatten()
        if column.null_count or ids.null_count:
            raise TopkError(f"{file} has null blocks or ids.\n{_AGAIN}")
        # Not `to_numpy`, which imports pandas if it is installed: a second's wait.
        blocks = np.from_dlpack(ids).reshape(-1, self.seq_len)
        blocks.flags.writeable = False
        highest = blocks.max(initial=0)
        if highest >= self.vocab_size:
            raise TopkError(
                f"{file} holds id {highest}, but meta.json says the vocabulary has "
                f"{self.vocab_size:,} tokens.\n{_AGAIN}"
            )
        return blocks


def _stamp(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@contextmanager
def _explaining(file: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise TopkError(f"{file} is missing, though meta.json lists it.\n{_AGAIN}") from None
    except (OSError, pa.ArrowException) as error:
        raise TopkError(f"Cannot read {file}: {error}\n{_AGAIN}") from None


def _find(path: Path) -> Path:
    if (path / "meta.json").is_file():
        return path
    if not path.is_dir():
        problem = "is not a folder" if path.exists() else "does not exist"
        raise TopkError(f"{path} {problem}.\nGive a blocks folder, such as out/NAME/blocks512.")
    inside = sorted(meta.parent for meta in path.glob("blocks*/meta.json"))
    if len(inside) == 1:
        return inside[0]
    if inside:
        listed = "".join(f"\n  {folder}" for folder in inside)
        raise TopkError(f"{path} has {len(inside)} blocks folders. Give one of them:{listed}")
    raise TopkError(
        f"{path} has no meta.json, so it is not a blocks folder.\n"
        "Give one such as out/NAME/blocks512; `topk build` makes it."
    )


def _is_file_name(name: object) -> bool:
    """One with a folder in it would reach outside this one."""
    return isinstance(name, str) and name.isprintable() and Path(name).name == name


def _read_meta(file: Path) -> dict[str, Any]:
    def require(is_valid: bool, key: str) -> None:
        if not is_valid:
            raise TopkError(
                f"{file} is not {FORMAT} or {PADDED_FORMAT}: `{key}` is missing or wrong.\n{_AGAIN}"
            )

    try:
        meta = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise TopkError(f"Cannot read {file}: {error}\n{_AGAIN}") from None
    require(isinstance(meta, dict) and meta.get("format") in (FORMAT, PADDED_FORMAT), "format")
    for key, least in {"seq_len": 1, "vocab_size": 1, "eos_token_id": 0}.items():
        require(type(meta.get(key)) is int and least <= meta[key] <= 1 << 32, key)
    require(meta.get("dtype") in ("uint16", "uint32"), "dtype")
    require(isinstance(meta.get("splits"), dict) and "train" in meta["splits"], "splits.train")
    for name, split in meta["splits"].items():
        require(isinstance(split, dict), f"splits.{name}")
        require(isinstance(split.get("blocks"), int), f"splits.{name}.blocks")
        if meta["format"] == PADDED_FORMAT:
            require(isinstance(split.get("padding"), int), f"splits.{name}.padding")
        files = split.get("files")
        is_plain = isinstance(files, list) and all(map(_is_file_name, files))
        require(is_plain and len(set(files)) == len(files), f"splits.{name}.files")
    return dict(meta)
