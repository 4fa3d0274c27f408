"""Stories or blocks, written for another trainer.

`export_folder` is `topk export`: it checks that the folder it reads is whole, and writes a store
with one artifact. A build's own exports call `export_stories`.
"""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.engine.manifest import (
    BOOKKEEPING,
    FileRecord,
    Manifest,
    digest_of,
    read_json,
    seal,
)
from topk_assets.engine.store import Store, refuse_half_copied, verify
from topk_assets.engine.story_files import SPLITS
from topk_assets.engine.workers import Processes
from topk_assets.publish.export_formats import TOKENIZER, Corpus, Format, check_holds, find_format
from topk_assets.tokens.blocks import BlockFolder
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.tokenized import (
    CACHE,
    TokenFile,
    Tokenized,
    encode_files,
    in_order,
    in_piles,
)

_ARTIFACT = "export"
_MIX_SEED = 0
_PROBLEMS_SHOWN = 5
_AGAIN = "Build or copy the folder again, then export."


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


class _Counts(pydantic.BaseModel):
    kept: int | None = None
    passages: int | None = None


class _Stats(pydantic.BaseModel):
    train: _Counts = _Counts()
    validation: _Counts = _Counts()
    sources: dict[str, Any] = {}


@dataclass(frozen=True)
class StoryFolder:
    path: Path
    stats: _Stats  # empty if there is no stats.json

    @property
    def tokenizer_folder(self) -> Path:
        return self.path / "tokenizer"

    @property
    def vocab_size(self) -> int:
        return TokenizerFiles.read(self.tokenizer_folder).load().vocab_size

    def digests(self, split: str) -> dict[Path, str]:
        """The SHA-256 of each story file, in order. Any manifests have been checked by now."""
        manifests = filter(None, Store(self.path).installed().values())
        known = {self.path / name: f.sha256 for each in manifests for name, f in each.files.items()}
        files = sorted(self.path.glob(f"data/{split}-*.parquet"))
        return {file: known.get(file) or FileRecord.of(file).sha256 for file in files}

    def check_counts(self, found: dict[str, int]) -> None:
        """Catches a lost shard where there are no manifests, as in a download."""
        for split in SPLITS:
            counts = getattr(self.stats, split)
            stated = counts.kept if counts.passages is None else counts.passages
            if stated not in (None, found[split]):
                raise TopkError(
                    f"{self.path / 'data'} holds {found[split]:,} {split} stories, but stats.json "
                    f"says {stated}.\n{_AGAIN}"
                )


def export_folder(
    path: Path, format: str, out: Path, *, workers: int | None = None
) -> tuple[Exported, Manifest]:
    """`path` is a build or a blocks folder. An earlier export stays until this one is whole."""
    chosen, before = find_format(format), _stamp(path)
    origin = open_origin(path)
    check_holds(format, origin.vocab_size)
    store = Store(out.absolute())
    with explain_disk_errors(out):
        if not (out / BOOKKEEPING).exists():  # so that a refusal leaves the folder as it was
            _refuse_others_files(store, chosen)
        with store.locked():
            _refuse_others_files(store, chosen)
            folder = store.scratch()
            export = _export(origin, format, folder, store.scratch(), workers)
            if _stamp(path) != before:
                raise TopkError(f"{path} changed during the export. Export again after the build.")
            draft = seal(folder, export.facts)
            manifest = store.commit(_ARTIFACT, digest_of(draft.files), {}, draft)
            store.install_pending()
            store.mark_finished()
    return export, manifest


def open_origin(path: Path) -> StoryFolder | BlockFolder:
    path = path.resolve()
    if not path.is_dir():
        raise TopkError(f"{path} is not a folder. Give a build's `out` folder, or its blocks.")
    refuse_half_copied(path)
    root = path.parent if (path / "meta.json").exists() else path
    if (root / BOOKKEEPING).is_dir():
        _, problems = verify(root)
        if problems:
            listed = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
            raise TopkError(f"{root} has {len(problems)} problem(s):{listed}\n{_AGAIN}")
    origin: StoryFolder | BlockFolder
    if (path / "data").is_dir():
        stats = path / "stats.json"
        origin = StoryFolder(path, read_json(stats, _Stats, _AGAIN) if stats.exists() else _Stats())
    elif root != path or any(path.glob("blocks*/meta.json")):
        origin = BlockFolder.open(path)
        if origin.is_padded:
            raise TopkError(
                f"The blocks of {origin.path} end in padding (`packing: whole`). No export format "
                "can mark it, so a trainer would learn it.\nExport the build's own folder, with "
                "data/, which gives every story whole; or build with `--packing stream`."
            )
    else:
        raise TopkError(
            f"{path} holds neither stories (data/) nor blocks (meta.json).\n"
            "Give a build's `out` folder, such as out/NAME, or its blocks: out/NAME/blocks512."
        )
    if not origin.tokenizer_folder.is_dir():
        raise TopkError(f"{origin.tokenizer_folder} is missing.\n{_AGAIN}")
    return origin


def _stamp(path: Path) -> dict[Path, tuple[int, int]]:
    """Changes when a file that an export of `path` could read is written, added or removed."""
    patterns = ("*.parquet", "data/*.parquet", "tokenizer/*", "blocks*/tokenizer/*")
    stats = {file: file.lstat() for pattern in patterns for file in path.glob(pattern)}
    return {file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()}


def _refuse_others_files(store: Store, format: Format) -> None:
    """Stricter than the store: a file with the same bytes is not adopted, to be deleted later."""
    installed, root = store.installed(), store.root
    if installed.keys() - {_ARTIFACT}:
        raise TopkError(f"{root} holds a build. Set --out to a folder of the export's own.")
    earlier = installed.get(_ARTIFACT)
    patterns = (*format.patterns, f"{TOKENIZER}/*")
    found = {file for each in patterns for file in glob.glob(each, root_dir=root, recursive=True)}
    folders = {each.partition("/")[0] for each in patterns if "/" in each}
    found |= {
        name for name in folders if os.path.lexists(root / name) and not (root / name).is_dir()
    }
    others = sorted(found.difference(earlier.files if earlier else ()))
    if others:
        raise TopkError(
            f"{root / others[0]} is in the way, and no manifest says that an export wrote it.\n"
            "Move it away, or set --out to another folder."
        )


def _export(
    origin: StoryFolder | BlockFolder, format: str, out: Path, scratch: Path, count: int | None
) -> Exported:
    if isinstance(origin, BlockFolder):
        return export_blocks(format, origin, name=origin.path.name, out=out)
    with closing(Processes(count)) as workers:
        # The build's cache is only read: the export holds no lock there.
        cache, tokenizer = Store(origin.path).cache / CACHE, origin.tokenizer_folder
        files = {
            split: encode_files(
                origin.digests(split), tokenizer, workers, cache=cache, into=scratch
            )
            for split in SPLITS
        }
        export = export_stories(
            format,
            files,
            TokenizerFiles.read(tokenizer),
            name=origin.path.name,
            shuffle=len(origin.stats.sources) > 1,
            scratch=scratch,
            out=out,
        )
    origin.check_counts(export.documents)
    return export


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
        first = next(batches, None)
        if first:
            chosen.write(corpus, split, counted(split, chain([first], batches)), out)
        elif split == "train":
            raise TopkError(f"{corpus.name} has no training tokens to export. Build it again.")
    return Exported(chosen.name, corpus, dict(documents), dict(tokens))


def _file_name(name: str) -> str:
    """The name in characters that are safe in a manifest, a shell and a glob."""
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip(".-")[:100] or "data"
