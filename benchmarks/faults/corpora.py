"""Small recipes over the packaged sample, each with an older version of itself."""

import gzip
import json
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from topk_assets.recipe import SAMPLE_FOLDER

_LINES = (SAMPLE_FOLDER / "stories.jsonl").read_text("utf-8").splitlines()
_STORIES = [json.loads(line)["text"] for line in _LINES]
_COMMON = {
    "name": "faults",
    "tokenizer": {"vocab_size": 500},
    "blocks": {"seq_len": 64, "num_shards": 2},
    "val_frac": 0.2,
    "shard_size": 20,
    "workers": 1,
}
# Other shards and another length, so that a rebuild deletes files as well as replacing them.
_OLDER = {"shard_size": 14, "blocks": {"seq_len": [32, 64], "num_shards": 3}, "val_frac": 0.3}


class Corpus(NamedTuple):
    changing: str  # the source file that is changed during a build
    settings: dict[str, Any]
    focus: tuple[str, ...] = ()  # the stages that it is there for. They get half of its rounds.
    counted: tuple[str, ...] = ()  # facts of `stories` that must be above 0, or it misses its point


CORPORA = {
    "plain": Corpus("a.parquet", {"source": "a.parquet", "vocabulary": {"k": 300}}),
    "mixed": Corpus(
        "b.jsonl.gz",
        {
            "source": [{"path": "a.parquet", "weight": 1}, {"path": "b.jsonl.gz", "weight": 2}],
            "total_tokens": 6_000,
            "clean": {"deduplicate": True, "near_duplicates": 0.8, "decontaminate": True},
        },
        focus=("similar", "leaks"),
        counted=("dropped_near_duplicate",),
    ),
    "perturbed": Corpus(
        "c.txt",
        {
            "source": "c.txt",
            "perturbations": {"languages": ["shuffle_nondeterministic", "reverse_partial"]},
        },
    ),
    "study": Corpus(
        "a.parquet",
        {
            "source": "a.parquet",
            "study": {"k": [200, 300], "control": True},
            "vocabulary": {"max_unk": 20},
        },
        focus=("draw", "finish"),
        counted=("dropped_not_drawn",),
    ),
    "passages": Corpus(
        "a.parquet",
        {
            "source": "a.parquet",
            "vocabulary": {
                "k": 150,
                "keep": "passages",
                "min_words": 12,
                "substitute": "broader",
                "substitute_names": True,
            },
            "blocks": {"seq_len": 64, "num_shards": 2, "packing": "whole"},
        },
        counted=("passages_train", "words_substituted"),
    ),
    "mirrored": Corpus(
        "a.parquet", {"source": "a.parquet", "mirror": "disk/mirror"}, focus=("mirror",)
    ),
}


def write_recipes(corpus: Corpus, out: Path) -> None:
    """`new.yaml` and `old.yaml`, in the working folder."""
    new = _COMMON | corpus.settings | {"out": str(out)}
    Path("new.yaml").write_text(yaml.safe_dump(new))
    Path("old.yaml").write_text(yaml.safe_dump(new | _OLDER))


def write_sources() -> None:
    for corpus in CORPORA.values():
        Path(corpus.changing).write_bytes(source_bytes(corpus.changing))


def source_bytes(name: str, *, changed: bool = False) -> bytes:
    first = 100 if changed else 0
    stories = _STORIES[first : first + 40]
    if name.endswith(".parquet"):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"text": stories}), sink, row_group_size=16)
        return bytes(sink.getvalue())
    if name.endswith(".txt"):
        return "<|endoftext|>".join(stories).encode()
    stories += _STORIES[first + 40 : first + 70]  # the first ones are also in the Parquet file
    stories[1::4] = [f"{story} The end." for story in stories[1::4]]  # and these nearly
    lines = "".join(json.dumps({"text": story}) + "\n" for story in stories)
    return gzip.compress(lines.encode(), mtime=0)
