"""From a source's settings to its files, in reading order. Nothing but the card is opened."""

import glob
import logging
import os
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.adapters import ADAPTERS
from topk_assets.sources import formats, splits
from topk_assets.sources.access import locate
from topk_assets.sources.files import DataFile, Listing, Place, Tree
from topk_assets.sources.layout import ChosenFiles, FolderLayout, no_data_files, read_card

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FOLDER_KEYS = ("config", "prefix", "split", "validation_split", "sites")
_log = logging.getLogger(__name__)


def list_files(spec: SourceSpec) -> Listing:
    """A Hub revision is resolved once, here: every file of the listing is of that commit."""
    if spec.format == "ids":
        raise TopkError(f"{spec.shown_path} holds ids, not text. Build blocks from it first.")
    place = _locate(spec)
    if place.named is not None:
        listing = _listing(place.tree, _choose_named(spec, sorted(place.named)), spec)
        return replace(listing, commit=place.commit)
    layout = FolderLayout(place.tree, read_card(place.tree), spec, is_hub=place.commit is not None)
    folder = place.folder + (f"{spec.prefix}/" if spec.prefix else "")
    if spec.config and place.folder:
        raise TopkError(f"`config` and {spec.shown_path} both choose the files. Remove `config`.")
    if _is_listed_lazily(spec):
        listing = Listing(_LazyFiles(layout, folder))
        next(iter(listing.files))  # a wrong prefix fails here, not in the middle of a build
    elif spec.adapter == "stackexchange":
        listing = _listing(place.tree, _choose_sites(layout, folder), spec)
    else:
        choice = layout.choose_folder(folder) if folder else layout.choose_config()
        listing = _listing(place.tree, choice, spec)
    card = layout.card
    return replace(
        listing,
        commit=place.commit,
        license=card.license,
        credit=card.credit,
        citation=card.citation,
    )


def is_hub_id(path: str) -> bool:
    """Whether `path` is `owner/name`, is not on disk, and does not look like a mistyped file."""
    if not _HUB_ID.fullmatch(path) or os.path.lexists(path):
        return False
    folder, name = path.split("/")
    return not (formats.looks_like_data(name) or ("." in name and os.path.isdir(folder)))


def _locate(spec: SourceSpec) -> Place:
    # The Hub's client is slow to import.
    if spec.path.startswith("hf://") or is_hub_id(spec.path):
        from topk_assets.sources.hub import locate_on_hub

        if spec.shown_path != spec.path:
            raise TopkError(f"Take the token out of {spec.shown_path}, and set HF_TOKEN instead.")
        return locate_on_hub(spec.path, spec.revision)
    place = locate(spec.path)
    if spec.revision is not None:
        raise TopkError(f"`revision` is for Hub datasets, and {spec.shown_path} is not. Remove it.")
    return place


def _listing(tree: Tree, choice: ChosenFiles, spec: SourceSpec) -> Listing:
    train = choice.train if spec.seed is None else _shuffled(choice.train, spec.seed)
    files = [_listed_file(tree, name) for name in train[: spec.max_shards]]
    return Listing(files, [_listed_file(tree, name) for name in choice.validation], choice.skipped)


def _listed_file(tree: Tree, name: str) -> DataFile:
    file = tree.find(name)
    if file is None:
        raise TopkError(f"{name} has just left {tree}.\nRun again once nothing is writing there.")
    return file


def _shuffled(names: Iterable[str], seed: int | str) -> list[str]:
    names = sorted(names)
    random.Random(seed).shuffle(names)
    return names


def _choose_named(spec: SourceSpec, names: list[str]) -> ChosenFiles:
    """A file or glob is taken at its word: no split is looked for in the names that it matches."""
    source = spec.shown_path
    for key in _FOLDER_KEYS:
        if getattr(spec, key) is not None and not spec.is_default(key):
            raise TopkError(
                f"`{key}` chooses among the files of a folder or repo, but {source} names files.\n"
                f"Give their folder as `path`, or remove `{key}`."
            )
    if not names:
        raise TopkError(
            f"No file matches {source}.\n"
            "Check the pattern. `**/` searches subfolders; hidden files and outputs are left out."
        )
    wanted = formats.without_notes(names, spec) if glob.has_magic(source) else names
    readable = [name for name in wanted if formats.format_name(name, spec)]
    if not readable:
        if glob.has_magic(source):
            raise no_data_files(source, names)
        raise TopkError(
            f"{source} is not in a format that can be read.\n"
            f"The formats read are {formats.READABLE}. Set `format` if it is in one of them."
        )
    return ChosenFiles(readable, [], sorted(set(names).difference(readable)))


def _choose_sites(layout: FolderLayout, folder: str) -> ChosenFiles:
    """A few shards of each site, so that the largest sites do not crowd out the rest."""
    spec = layout.spec
    if spec.sites:
        sites = list(dict.fromkeys(f"{folder}{_site_folder(site)}/" for site in spec.sites))
    else:
        sites = _folders_among(layout.tree.names(folder, recursive=False))
    if not sites:
        raise TopkError(
            f"{spec.shown_path} has no folder for any site{f' in {folder}' if folder else ''}.\n"
            "Set `path` to what holds the sites' folders, or name the files with a glob."
        )
    start = spec.shard_offset or 0
    stop = spec.shards_per_site and start + spec.shards_per_site
    chosen = ChosenFiles([], [], [])
    for site in sites:
        train, validation, skipped = layout.choose_folder(site)
        if len(train) <= start:
            _log.warning("%s is not read: `shard_offset` passes its %d files.", site, len(train))
        chosen.train.extend(sorted(train)[start:stop])
        chosen.validation.extend(validation)
        chosen.skipped.extend(skipped)
    if not chosen.train:
        raise TopkError(
            f"No site of {spec.shown_path} has over {start} files. Lower `shard_offset`."
        )
    return chosen


def _site_folder(site: str) -> str:
    if "." in site:
        return site
    return "stackoverflow.com" if site == "stackoverflow" else f"{site}.stackexchange.com"


def _folders_among(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.endswith("/") and not splits.is_ignored(name))


def _is_listed_lazily(spec: SourceSpec) -> bool:
    """Finding a config or another split takes the whole listing."""
    is_plain = not spec.config and spec.split == "train" and not spec.validation_split
    return is_plain and spec.adapter is not None and ADAPTERS[spec.adapter].list_lazily


@dataclass
class _LazyFiles:
    """One file from each folder in turn. A folder is listed once, when its first turn comes."""

    layout: FolderLayout
    root: str
    _listed: dict[str, list[str]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[DataFile]:
        tree, is_empty = self.layout.tree, True
        for name in islice(self._walk(self.root), self.layout.spec.max_shards):
            is_empty = False
            yield _listed_file(tree, name)
        if is_empty:
            seen = [name for names in self._listed.values() for name in names]
            if self.root and not seen:
                raise self.layout.no_folder(self.root)
            raise no_data_files(str(tree), sorted(seen))

    def _walk(self, folder: str) -> Iterator[str]:
        if folder not in self._listed:
            self._listed[folder] = self.layout.tree.names(folder, recursive=False)
        names = self._listed[folder]
        files = self.layout.in_format(
            list(filter(self._is_training, self.layout.data_among(names)))
        )
        turns = [iter(self._ordered(files, folder))]
        turns += map(self._walk, self._ordered(_folders_among(names), folder))
        while turns:
            for turn in list(turns):
                name = next(turn, None)
                if name is None:
                    turns.remove(turn)
                else:
                    yield name

    def _is_training(self, name: str) -> bool:
        found = splits.splits_by_name(self.layout.tree, [name], self.root)
        return list(found) == ["train"] and not splits.is_ignored(name.removeprefix(self.root))

    def _ordered(self, names: list[str], folder: str) -> list[str]:
        seed = self.layout.spec.seed
        return sorted(names) if seed is None else _shuffled(names, f"{seed} {folder}")
