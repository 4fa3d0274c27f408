"""Targets for what a source is made of: its files, their markup and chunks, and its card."""

import io
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks.fuzz.mutations import damage, odd_yaml
from benchmarks.perturbations import as_lists, read_plainly
from topk_assets.engine.texts import as_texts
from topk_assets.languages.ids import read_ids
from topk_assets.recipe import Cleaning, SourceSpec
from topk_assets.sources.formats import csv as delimited
from topk_assets.sources.formats import decoding as inflating
from topk_assets.sources.formats import decoding as splitting
from topk_assets.sources.listing import list_files
from topk_assets.sources.source import Source
from topk_assets.stories.clean import normalize
from topk_assets_tests.sources.files import STORIES, batches, compress, encode

_CARD = {
    "license": ["mit"],
    "configs": [
        {"config_name": "en", "default": True, "data_dir": "en", "data_files": "*.txt"},
        {"config_name": "all", "data_files": [{"split": "train", "path": ["en/*", "**/a.txt"]}]},
    ],
}
_MARKED_UP = """---
title: Owls
---
*** START OF THE PROJECT GUTENBERG EBOOK OWLS ***
 = Owls =
# An **owl** [flew](http://a.b/c "d") ![home](e.png)
> 1. `He` _saw_ 1 @,@ 000 &amp; <b class="f">two</b>.<!-- g --><br/>

| a | b |
|---|---|
```
code
```
*** END OF THE PROJECT GUTENBERG EBOOK OWLS ***
"""


def data_file(path: Path, random: Random) -> None:
    content, skipping = damage(random.choice(_forms(path.name)), random), random.random() < 0.5
    extra = ["id"] if random.random() < 0.5 and path.suffix != ".txt" else []
    path.write_bytes(content)
    with ExitStack() as stack:
        if random.random() < 0.5:  # a boundary inside every character, line end and separator
            for module in (delimited, inflating, splitting):
                stack.enter_context(mock.patch.object(module, "BLOCK_BYTES", 7))
        for rows in batches(path.name, content, extra=extra, skip_bad_rows=skipping):
            rows.texts.validate(full=True)
            assert {len(values) for values in [rows.bad, *rows.extra.values()]} == {len(rows.texts)}
            assert list(rows.extra) == extra
            assert skipping or not rows.bad.any()


def markup(path: Path, random: Random) -> None:
    """No text is refused."""
    text = damage(_MARKED_UP.encode(), random).decode(errors="replace")
    normalize(as_texts([text]), Cleaning(markup=True, mend=True)).validate(full=True)


def cache_chunk(path: Path, random: Random) -> None:
    """A damaged chunk is refused while a build reads it, and made again by the next one."""
    (file := path.with_suffix(".jsonl")).write_bytes(_forms("a.jsonl")[0])
    source = Source(SourceSpec(path=str(file)), path)
    extraction = source.extraction(next(iter(source.listing.files)))
    [chunk] = extraction.run()
    chunk.path.write_bytes(damage(chunk.path.read_bytes(), random))
    if random.random() < 0.5:
        assert extraction.run() == [chunk]
    assert chunk.read()["text"].to_pylist() == STORIES * 2


def dataset_card(path: Path, random: Random) -> None:
    (path / "en").mkdir(parents=True)
    (path / "en" / "a.txt").write_text("A story.")
    (path / "README.md").write_bytes(b"---\n" + odd_yaml(_CARD, random) + b"---\nProse.")
    with mock.patch("huggingface_hub.constants.HF_ASSETS_CACHE", str(path.with_name("cache"))):
        listing = list_files(SourceSpec(path=str(path), config=random.choice([None, "all"])))
    assert [file.name for file in listing.files] == ["en/a.txt"]
    (listing.license or "").encode()


def id_file(path: Path, random: Random) -> None:
    path.write_bytes(content := damage(b"1 22 333\n\n4\t5\r\n" * 20, random))
    read = read_ids(io.BytesIO(content), path.name, vocab_size=50_000, dtype=np.dtype(np.uint16))
    found = [ids for sentences in read for ids in as_lists(sentences)]
    assert found == read_plainly(content.removeprefix(b"\xef\xbb\xbf"))


@cache
def _forms(name: str) -> list[bytes]:
    clean = encode(name, STORIES * 2)
    forms = [clean, clean, clean, compress("gz", clean), compress("zst", clean)]
    if name.endswith(("sv", "txt")):
        forms.append(clean.decode().encode("utf-16"))
    if name.endswith(("arrow", "feather")):
        forms += [encode(name, STORIES * 2, compression=codec) for codec in ("lz4", "zstd")]
        texts = pa.array(STORIES * 2).dictionary_encode()
        forms.append(encode(name, pa.table({"id": range(8), "text": texts}), compression="zstd"))
    return forms
