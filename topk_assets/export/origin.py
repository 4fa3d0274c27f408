"""What a folder given to `topk export` holds, and whether it is whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from topk_assets.errors import TopkError
from topk_assets.store import Store, verify
from topk_assets.store.json_files import read_json
from topk_assets.store.manifest import BOOKKEEPING, FileRecord
from topk_assets.store.verify import refuse_half_copied
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.block_folder import BlockFolder

_AGAIN = "Build or copy the folder again, then export."
_PROBLEMS_SHOWN = 5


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

    @property
    def has_several_sources(self) -> bool:
        return len(self.stats.sources) > 1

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


def open_origin(path: Path) -> StoryFolder | BlockFolder:
    path = path.resolve()
    if not path.is_dir():
        raise TopkError(f"{path} is not a folder. Give a build's `out` folder, or its blocks.")
    refuse_half_copied(path)
    root = path.parent if (path / "meta.json").exists() else path
    if (root / BOOKKEEPING).is_dir():
        _require_intact(root)
    origin: StoryFolder | BlockFolder
    if (path / "data").is_dir():
        origin = StoryFolder(path, _read_stats(path / "stats.json"))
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


def stamp(path: Path) -> dict[Path, tuple[int, int]]:
    """Changes when a file that an export of `path` could read is written, added or removed."""
    patterns = ("*.parquet", "data/*.parquet", "tokenizer/*", "blocks*/tokenizer/*")
    stats = {file: file.lstat() for pattern in patterns for file in path.glob(pattern)}
    return {file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()}


def _require_intact(root: Path) -> None:
    _, problems = verify(root)
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
        raise TopkError(f"{root} has {len(problems)} problem(s):{listed}\n{_AGAIN}")


def _read_stats(file: Path) -> _Stats:
    return read_json(file, _Stats, _AGAIN) if file.exists() else _Stats()
