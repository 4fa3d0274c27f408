"""What the names of files say: which are data, and of which split.

The first rule that applies decides: `data/<split>-00000-of-00001.*`; a split word in a folder's
name; a split word in a file's name; otherwise everything is for training. `datasets` has the same
rules and gives the same order, but takes `the-little-train.txt` for a split, and does not know
BabyLM's `.train`, `.dev` and `.test`.
"""

import functools
import glob
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from fsspec.utils import glob_translate

from topk_assets.engine.errors import TopkError
from topk_assets.sources.files import Tree, name_some
from topk_assets.sources.formats.reading import stem_and_ending

Splits = dict[str, list[str]]

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SHARD = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_EXTENSIONS = (".train", ".dev", ".test")
_GAP = "[-._ 0-9]"
_IN_FOLDER_NAME = (
    "(^|/){word}/",
    "(^|/){word}{gap}[^/]*/",
    "{gap}{word}/",
    "{gap}{word}{gap}[^/]*/",
)
_IN_FILE_NAME = ("(^|/){word}{gap}[^/]*$", "{gap}{word}{gap}[^/]*$")
_ANY_WORD = "|".join(word for words in _SPLIT_WORDS.values() for word in words)
_ONLY_A_SPLIT = re.compile(rf"(^|/)({_ANY_WORD})([-._ ]?\d[^/]*)?(/|$)")
_HELD_OUT_WORDS = "|".join(_SPLIT_WORDS["validation"] + _SPLIT_WORDS["test"])
_HELD_OUT = re.compile(rf"(?i)(^|/|{_GAP})({_HELD_OUT_WORDS}|held.?out|hold.?out)(/|{_GAP})")
_PART = re.compile(r"(?i)((part|shard|chunk|batch)[-._ ]?)?\d[-_\d]*")
_PROSE = (".txt", ".md", ".markdown")
_log = logging.getLogger(__name__)
_ABOUT_THE_DATA = re.compile(
    r"\..*|(readme|licen[cs]e|copying)(\.(md|txt|rst|html|pdf))?"
    r"|(config|state|dataset_infos?|dataset_dict)\.json",
    re.IGNORECASE,
)


def is_ignored_folder(name: str) -> bool:
    return name.startswith((".", "__"))


def is_ignored_file(name: str) -> bool:
    """Hidden, or about the data rather than data."""
    return bool(_ABOUT_THE_DATA.fullmatch(name))


def is_ignored(path: str) -> bool:
    *folders, name = path.split("/")
    return is_ignored_file(name) or any(map(is_ignored_folder, folders))


def standard_name(split: str) -> str:
    """
    >>> standard_name("dev"), standard_name("extra")
    ('validation', 'extra')
    """
    return next((name for name, words in _SPLIT_WORDS.items() if split in words), split)


def is_held_out(split: str) -> bool:
    return standard_name(split) in ("validation", "test")


def is_named_as_held_out(name: str) -> bool:
    """In any letter case, which the rules of `datasets` do not allow."""
    return bool(_HELD_OUT.search(name))


def is_numbered_part(name: str) -> bool:
    return bool(_PART.fullmatch(stem_and_ending(posixpath.basename(name))[0]))


def splits_by_name(tree: Tree, names: Sequence[str], folder: str = "") -> Splits:
    """Divide the sorted `names`, judging each by its path below `folder`."""
    inside = [name.removeprefix(folder) for name in names]
    splits = _by_extension(inside)
    rest = [name for name in inside if stem_and_ending(name)[1] not in _EXTENSIONS]
    has_training = any(not is_held_out(split) for split in splits)
    by_word = _by_word(tree, folder, rest)
    for split, found in (by_word or ({} if has_training else {"train": rest})).items():
        splits.setdefault(split, []).extend(found)
    return {split: [folder + name for name in found] for split, found in splits.items() if found}


def _by_extension(names: list[str]) -> Splits:
    splits: Splits = {}
    for name in names:
        ending = stem_and_ending(name)[1]
        if ending in _EXTENSIONS:
            splits.setdefault(standard_name(ending[1:]), []).append(name)
    train = splits.get("train", [])
    if len(set(map(posixpath.basename, train))) < len(train):
        # train_10M/ is a sample of train_100M/, so each folder is a split of its own.
        for name in splits.pop("train"):
            splits.setdefault(posixpath.dirname(name) or "train", []).append(name)
    return splits


def _by_word(tree: Tree, folder: str, names: list[str]) -> Splits:
    splits: Splits = {}
    for name in names:
        if shard := _SHARD.fullmatch(name):
            splits.setdefault(shard[1], []).append(name)
    for templates in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        if splits:
            break
        for split in _SPLIT_WORDS:
            rules = _word_rules(split, templates)
            if found := [name for rule in rules for name in filter(rule.search, names)]:
                splits[split] = found
        marked = {name for found in splits.values() for name in found}
        if _are_titles(tree, folder, marked, names):
            _log.info("taken for titles, and not for splits: %s", name_some(sorted(marked)))
            splits = {}
    return splits


def _are_titles(tree: Tree, folder: str, marked: set[str], names: list[str]) -> bool:
    """Whether the `marked` names, which have a split word, are just like the names around them."""
    endings = {stem_and_ending(name)[1] for name in marked}
    is_prose = endings.issubset(_PROSE)
    alike = endings.union(_PROSE) if is_prose else endings
    others = [name for name in names if name not in marked and stem_and_ending(name)[1] in alike]
    if not (marked and others) or any(_ONLY_A_SPLIT.search(stem_and_ending(n)[0]) for n in marked):
        return False
    if len(others) > 10 * len(marked):
        return True
    copies = Counter(map(_without_split_word, [*marked, *others]))
    if not is_prose or any(copies[_without_split_word(name)] > 1 for name in marked):
        return False  # such as a-train.txt beside a-valid.txt

    def size(of: Iterable[str]) -> int:
        return sum(file.size for name in of if (file := tree.find(folder + name)))

    return size(marked) < 10 * size(others)  # a corpus dwarfs the notes beside it


def _without_split_word(name: str) -> str:
    return re.sub(rf"{_GAP}*(?<![a-z])({_ANY_WORD})(?![a-z]){_GAP}*", "", stem_and_ending(name)[0])


@functools.cache
def _word_rules(split: str, templates: tuple[str, ...]) -> list[re.Pattern[str]]:
    words = _SPLIT_WORDS[split]
    return [re.compile(rule.format(word=word, gap=_GAP)) for word in words for rule in templates]


def names_near(tree: Tree, globs: Iterable[str]) -> list[str]:
    """The files in just those folders that `globs` can match in, sorted."""
    deep: dict[str, bool] = {}
    for pattern in globs:
        *folders, name = pattern.split("/")
        fixed = list(takewhile(lambda part: not glob.has_magic(part), folders))
        folder = "".join(f"{part}/" for part in fixed)
        deep[folder] = deep.get(folder, False) or fixed != folders or "**" in name
    names = {name for folder in deep for name in tree.names(folder, recursive=deep[folder])}
    return sorted(name for name in names if not (name.endswith("/") or is_ignored(name)))


def match_path(names: Iterable[str], pattern: str) -> list[str]:
    """The files that a source's glob names. Brackets are text wherever a name has them."""
    files = [name for name in names if not (name.endswith("/") or is_ignored(name))]
    return match_globs(files, [pattern.replace("[", "[[]")]) or match_globs(files, [pattern])


def match_globs(names: Sequence[str], globs: Iterable[str]) -> list[str]:
    matches: list[str] = []
    for pattern in globs:
        try:
            rule = re.compile(glob_translate(pattern))
        except ValueError as error:
            raise TopkError(f"Fix {pattern!r} in the source's path or card: {error}") from error
        matches += filter(rule.match, names)
    return matches
