"""Which files of a folder or repo are its training split, in the order `datasets` reads them.

The first rule that applies decides: the card's `configs`; `data/<split>-00000-of-00001.*`; a split
word in a folder's name; a split word in a file's name; otherwise everything is for training.
Importing `datasets` to ask would cost 2-3 s on every run, so the tests compare with it instead.
"""

import glob
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from topk_assets.errors import TopkError
from topk_assets.sources import formats
from topk_assets.sources.card import Card
from topk_assets.sources.files import name_some

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SHARD = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_GAP = "[-._ 0-9]"
_IN_FOLDER_NAME = (
    "(^|/){word}/",
    "(^|/){word}{gap}[^/]*/",
    "{gap}{word}/",
    "{gap}{word}{gap}[^/]*/",
)
_IN_FILE_NAME = ("(^|/){word}{gap}[^/]*$", "{gap}{word}{gap}[^/]*$")
_METADATA = {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}


def is_ignored_folder(name: str) -> bool:
    return name.startswith((".", "__"))


def is_ignored_file(name: str) -> bool:
    """Hidden, or about the data rather than data."""
    stem, suffix = posixpath.splitext(name.lower())
    is_readme = stem == "readme" and suffix not in formats.FORMATS
    return name.startswith(".") or is_readme or name in _METADATA


def training_files(paths: Iterable[str], card: Card, source: str) -> tuple[list[str], list[str]]:
    """Divide relative paths into the files to read, in order, and the files left out."""
    names = sorted(path for path in paths if not _is_ignored(path))
    data = [name for name in names if formats.looks_like_data(name)]
    config = card.default_config(source)
    folder = posixpath.normpath(config.data_dir or ".")
    prefix = "" if folder == "." else f"{folder}/"
    if patterns := config.patterns():
        splits = {s: _match(data, prefix, globs, source) for s, globs in patterns.items()}
        for name in patterns.get("train", ()):
            if not glob.has_magic(name) and posixpath.normpath(prefix + name) not in names:
                raise TopkError(
                    f"The card of {source} names {name!r}, which does not exist.\n"
                    "Restore the file, or take it out of the card's `configs`."
                )
    else:
        inside = [name.removeprefix(prefix) for name in data if name.startswith(prefix)]
        splits = {s: [prefix + n for n in found] for s, found in _splits_by_name(inside).items()}
    if "train" not in splits:
        found = "; ".join(f"{split}: {name_some(files, 3)}" for split, files in splits.items())
        raise TopkError(
            f"{source} has no training split, only {found}.\n"
            "Put `train` in the names of the training files, or name them with a path or glob."
        )
    train = list(dict.fromkeys(splits["train"]))
    chosen = _of_commonest_format(train)
    if not chosen:
        raise no_data_files(source, train or names)
    return chosen, sorted(set(names) - set(chosen))


def no_data_files(source: str, found: Sequence[str]) -> TopkError:
    return TopkError(
        f"{source} has no data files to train on. Found: {name_some(found)}.\n"
        f"The formats read are {formats.READABLE}."
    )


def _is_ignored(path: str) -> bool:
    *folders, name = path.split("/")
    return is_ignored_file(name) or any(map(is_ignored_folder, folders))


def _splits_by_name(names: list[str]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for name in names:
        if shard := _SHARD.fullmatch(name):
            splits.setdefault(shard[1], []).append(name)
    for templates in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        if splits:
            break
        for split, words in _SPLIT_WORDS.items():
            rules = [re.compile(t.format(word=word, gap=_GAP)) for word in words for t in templates]
            if found := [name for rule in rules for name in filter(rule.search, names)]:
                splits[split] = found
    return splits or {"train": names}


def _match(names: list[str], prefix: str, globs: list[str], source: str) -> list[str]:
    from fsspec.utils import glob_translate  # only cards need it

    matches: list[str] = []
    for pattern in globs:
        try:
            rule = re.compile(glob_translate(posixpath.normpath(prefix + pattern)))
        except ValueError as error:
            raise TopkError(f"Fix {pattern!r} in the card of {source}: {error}") from error
        matches += filter(rule.match, names)
    return matches


def _of_commonest_format(names: list[str]) -> list[str]:
    """Like `datasets`, read one format: a second one is usually a copy of the same rows."""
    readable = [name for name in names if formats.is_readable(name)]
    counts = Counter(map(formats.format_of, readable))
    best = max(formats.FORMATS.values(), key=lambda candidate: counts[candidate])
    return [name for name in readable if formats.format_of(name) is best]
