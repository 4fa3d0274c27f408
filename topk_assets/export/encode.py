"""Story files, encoded by the workers into one spool each."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from topk_assets.errors import TopkError
from topk_assets.export.documents import Documents, Spool
from topk_assets.packing.stories import read_texts
from topk_assets.text.columns import Texts
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.workers import Workers, reused

log = logging.getLogger(__name__)

encoder_for = reused(Encoder)


def encode_files(
    files: Sequence[Path], tokenizer: Path, scratch: Path, workers: Workers
) -> Iterator[Spool]:
    """In the order of `files`, each as soon as it is ready."""
    tasks = [(file, scratch / f"{number}.ids") for number, file in enumerate(files)]
    spools = workers.map(partial(_encode_file, tokenizer), tasks)
    for done, (file, spool) in enumerate(zip(files, spools, strict=True), start=1):
        log.info(f"export {done}/{len(files)}: {file.name} has {spool.tokens:,} tokens")
        yield spool


def _encode_file(tokenizer: Path, task: tuple[Path, Path]) -> Spool:
    stories, path = task
    encoder = encoder_for(TokenizerFiles.read(tokenizer))
    spool = Spool(path, encoder.dtype)
    spool.clear()  # a task may run twice
    pending: deque[Texts] = deque()  # itertools.tee would hold on to 57 batches

    def noted(texts: Texts) -> Texts:
        pending.append(texts)
        return texts

    for ids in encoder.stream(map(noted, _read(stories))):
        texts = pending.popleft()
        lengths = np.diff(np.flatnonzero(ids == encoder.end_id), prepend=-1)
        if len(lengths) != len(texts):  # the end token can also be the unknown token
            lengths = encoder.encode(texts)[1] + 1
        spool.append(Documents(ids, lengths))
    return spool


def _read(stories: Path) -> Iterator[Texts]:
    again = "Build or copy the folder again."
    try:
        for texts in filter(len, read_texts(stories)):
            if texts.null_count:
                raise TopkError(f"{stories} has nulls in its `text` column.\n{again}")
            yield texts
    except (OSError, KeyError, pa.ArrowException) as error:
        raise TopkError(f"Cannot read the `text` column of {stories}: {error}\n{again}") from None
