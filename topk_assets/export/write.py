"""Stories or blocks, written in one format into a new folder."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from topk_assets.errors import TopkError
from topk_assets.export.formats import check_holds, find_format
from topk_assets.export.formats.corpus import TOKENIZER, Corpus
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.block_folder import BlockFolder
from topk_assets.tokens.shuffle import in_order, in_piles
from topk_assets.tokens.tokenized import TokenFile, Tokenized

_MIX_SEED = 0


@dataclass(frozen=True)
class Exported:
    format: str
    corpus: Corpus
    documents: dict[str, int]  # by split
    tokens: dict[str, int]

    @property
    def facts(self) -> dict[str, int | str]:
        return {
            "format": self.format,
            "document": "block" if self.corpus.seq_len else "story",
            "vocab_size": self.corpus.vocab_size,
            "eos_token_id": self.corpus.end_id,
            **{f"{split}_documents": count for split, count in self.documents.items()},
            **{f"{split}_tokens": count for split, count in self.tokens.items()},
        }

    def advice(self, folder: Path) -> list[str]:
        """The lines that point the trainer at this export, once it is in `folder`."""
        return find_format(self.format).advise(self.corpus, self.tokens, folder.absolute())


def export_stories(
    format: str,
    files: Mapping[str, Iterable[TokenFile]],
    model: TokenizerFiles,
    *,
    name: str,
    shuffle: bool,
    scratch: Path,
    out: Path,
) -> Exported:
    """Each story is one document, with its end token. `shuffle` mixes the training stories."""

    def read(split: str) -> Iterator[Tokenized]:
        if split == "train" and shuffle:
            yield from in_piles(list(files[split]), _MIX_SEED, scratch)
        else:
            yield from in_order(files[split])

    backend = model.load()
    end_id = backend.token_id(model.end_token)
    assert end_id is not None
    corpus = Corpus(_file_name(name), backend.vocab_size, end_id)
    return _write(format, corpus, model, {split: read(split) for split in SPLITS}, out)


def export_blocks(format: str, blocks: BlockFolder, *, name: str, out: Path) -> Exported:
    """Each block is one document: a story cut by its edge does not go on in the next one."""

    def read(split: str) -> Iterator[Tokenized]:
        for rows in blocks.read(split) if split in blocks.meta["splits"] else ():
            if len(rows):
                yield Tokenized(rows.ravel(), np.full(len(rows), blocks.seq_len, np.int64))

    corpus = Corpus(_file_name(name), blocks.vocab_size, blocks.eos_id, blocks.seq_len)
    model = TokenizerFiles.read(blocks.tokenizer_folder)
    return _write(format, corpus, model, {split: read(split) for split in SPLITS}, out)


def _write(
    format: str,
    corpus: Corpus,
    model: TokenizerFiles,
    splits: Mapping[str, Iterator[Tokenized]],
    out: Path,
) -> Exported:
    documents = Counter(dict.fromkeys(splits, 0))
    tokens = documents.copy()

    def counted(split: str, batches: Iterable[Tokenized]) -> Iterator[Tokenized]:
        for batch in batches:
            documents[split] += len(batch.lengths)
            tokens[split] += len(batch.ids)
            yield batch

    check_holds(format, corpus.vocab_size)
    chosen = find_format(format)
    model.write(out / TOKENIZER)
    for split, batches in splits.items():
        # An empty split gets no files: no trainer can open one without tokens.
        if first := next(batches, None):
            chosen.write(corpus, split, counted(split, chain([first], batches)), out)
        elif split == "train":
            raise TopkError(f"{corpus.name} has no training tokens to export. Build it again.")
    return Exported(chosen.NAME, corpus, dict(documents), dict(tokens))


def _file_name(name: str) -> str:
    """The name in characters that are safe in a manifest, a shell and a glob."""
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip(".-")[:100] or "data"
