"""Small story folders, and exports read by their byte layouts without the package's code."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer, models, pre_tokenizers

from topk_assets.publish.export import export_folder

END = "<|endoftext|>"
SHORT = {"train": "train", "validation": "val"}


def export(folder, format, out, workers=1):
    return export_folder(folder, format, out, workers=workers)[0]


def story_folder(root, shards, vocab_size=1000, stats=None):
    """The word "7" has id 7. Id 0 ends a story, and also stands for any unknown word."""
    (root / "data").mkdir(parents=True)
    (root / "tokenizer").mkdir()
    words = {END: 0} | {str(n): n for n in range(1, vocab_size)}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token=END))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(root / "tokenizer" / "tokenizer.json"))
    for name, texts in shards.items():
        table = pa.table({"text": pa.array(texts, pa.string())})
        pq.write_table(table, root / "data" / f"{name}.parquet", row_group_size=64)
    if stats:
        (root / "stats.json").write_text(json.dumps(stats))
    return root


def stored(folder, split, column):
    files = sorted(folder.glob(f"{split}-*.parquet"))
    return [row for file in files for row in pq.read_table(file)[column].to_pylist()]


def stories_as_ids(root, split):
    tokenizer = Tokenizer.from_file(str(root / "tokenizer" / "tokenizer.json"))
    texts = stored(root / "data", split, "text")
    return [[*each.ids, tokenizer.token_to_id(END)] for each in tokenizer.encode_batch(texts)]


def joined(documents):
    return [token for document in documents for token in document]


def read_nanogpt(out, split):
    return np.memmap(out / f"{SHORT[split]}.bin", "<u2", "r").tolist()


def read_llmc_shard(path):
    content = path.read_bytes()
    count = (len(content) - 1024) // 2
    assert struct.unpack_from("<256i", content) == (20240520, 1, count, *[0] * 253)
    return np.frombuffer(content, "<u2", offset=1024).tolist()


def read_llmc(out, split):
    return joined(map(read_llmc_shard, sorted(out.glob(f"*_{SHORT[split]}_*.bin"))))


def read_megatron_index(path):
    content = path.read_bytes()
    magic, version, code, count, edges = struct.unpack_from("<9sQBQQ", content)
    assert (magic, version, edges) == (b"MMIDIDX\x00\x00", 1, count + 1)
    numbers = struct.unpack(f"<{count}i{count}q{edges}q", content[34:])
    assert numbers[2 * count :] == tuple(range(edges))
    return {8: "<u2", 4: "<i4"}[code], numbers[:count], numbers[count : 2 * count]


def read_megatron(out, split):
    dtype, lengths, offsets = read_megatron_index(out / f"{split}.idx")
    content = (out / f"{split}.bin").read_bytes()
    assert len(content) == sum(lengths) * np.dtype(dtype).itemsize
    return [
        np.frombuffer(content, dtype, *at).tolist() for at in zip(lengths, offsets, strict=True)
    ]


def read_datatrove(out, split):
    path = out / split / f"{split}.ds"
    first, count, _ = path.with_suffix(".ds.metadata").read_text().split("\n")
    tokenizer, size = first.split("|")
    ids, ends = np.fromfile(path, f"<u{size}"), np.fromfile(f"{path}.index", "<u8").tolist()
    assert (out / tokenizer).is_dir()
    assert len(ids) == int(count) == ends[-1]
    return [document.tolist() for document in np.split(ids, ends[:-1])]
