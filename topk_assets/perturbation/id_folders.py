"""Where files of ids lie: `babylm_{language}/babylm_{10M,100M,dev}/{genre}.{train,dev}`."""

from pathlib import Path
from typing import Literal

from topk_assets.errors import TopkError

Part = Literal["10M", "100M", "dev"]


def id_file(root: Path, language: str, part: Part, genre: str) -> Path:
    return _folder(root, language, part) / f"{genre}{_suffix(part)}"


def list_id_files(root: Path, language: str, part: Part) -> list[Path]:
    if not (folder := _folder(root, language, part)).is_dir():
        present = sorted(p.relative_to(root).as_posix() for p in root.glob("babylm_*/babylm_*"))
        raise TopkError(
            f"Cannot list {folder}: there is no such folder.\n"
            f"The source must be the folder that holds babylm_{language}/babylm_{part}. "
            f"It has: {', '.join(present) or 'no such folders'}."
        )
    return list_id_folder(folder, _suffix(part))


def list_id_folder(folder: Path, suffix: str) -> list[Path]:
    """Sorted by name. Hidden files, such as `.DS_Store`, are no part of the corpus."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    for file in files:
        if file.suffix != suffix or not file.is_file():
            raise TopkError(
                f"{file} is not a {suffix} file, and everything in its folder is read as ids.\n"
                f"Move it away, or rename it to end in {suffix} if it holds ids."
            )
    if not files:
        raise TopkError(f"{folder} is empty.\nPut the {suffix} files of ids there.")
    return files


def _folder(root: Path, language: str, part: Part) -> Path:
    return root / f"babylm_{language}" / f"babylm_{part}"


def _suffix(part: Part) -> str:
    return ".dev" if part == "dev" else ".train"
