"""Which files of a folder or repo a source reads: its config or prefix, splits and format.

The dataset card speaks first, and also gives the licence and credit. Then the files' names do.
"""

import difflib
import glob
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, Field, ValidationError

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.parsing import load_yaml
from topk_assets.sources import formats, splits
from topk_assets.sources.files import Tree, name_some
from topk_assets.sources.formats.reading import is_named_as_notes, stem_and_ending
from topk_assets.sources.memo import remembered
from topk_assets.sources.splits import Splits, is_held_out, standard_name

CARD_NAME = "README.md"
_HEADER = re.compile(r"\s*---[ \t]*\r?\n(.*?\n)---[ \t]*(?:\r?\n|$)", re.DOTALL)
# The Hub's card template has this line. Left unfilled, it says "[More Information Needed]".
_CREDIT = re.compile(
    r"^[-* ]*(?:curated by|created by|authors?)\**:\** *+(?!\[More Information)(\S.*?)\s*$",
    re.IGNORECASE | re.MULTILINE,
)
_BIBTEX = re.compile(r"^ *@[A-Za-z]+ *\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}", re.MULTILINE)


class Config(NamedTuple):
    folder: str
    patterns: dict[str, list[str]]  # each split's globs, from the source's root


class _Configs(BaseModel):
    default: str | None
    configs: dict[str, Config]


class Card(BaseModel, coerce_numbers_to_str=True):
    licenses: str | list[str] | None = Field(None, alias="license")
    license_name: str | None = None  # says what `other` is
    declared: list[dict[str, Any]] | None = Field(None, alias="configs")
    prose: str = ""
    source: str

    @property
    def license(self) -> str | None:
        names = [self.licenses] if isinstance(self.licenses, str) else self.licenses or []
        return ", ".join(self.license_name or n if n == "other" else n for n in names) or None

    @property
    def credit(self) -> str | None:
        return "; ".join(_CREDIT.findall(self.prose)) or None

    @property
    def citation(self) -> str | None:
        return "\n\n".join(entry.strip() for entry in _BIBTEX.findall(self.prose)) or None

    def configs(self) -> dict[str, Config]:
        return self._resolved.configs

    def config(self, name: str | None) -> Config:
        """The config called `name`, or the default one."""
        configs = self.configs()
        if found := configs.get(name or self._resolved.default or ""):
            return found
        if name is None:
            raise TopkError(
                f"The card of {self.source} has several configs ({name_some(configs, 30)}) and no "
                "single default.\nSet the source's `config` to one of them."
            )
        closest_first = difflib.get_close_matches(name, configs, n=len(configs), cutoff=0)
        raise TopkError(
            f"{self.source} has no config {name!r}. Its configs: {name_some(closest_first, 30)}.\n"
            "Set `config` to one of them, or choose a folder with `prefix`."
        )

    @cached_property
    def _resolved(self) -> _Configs:
        declared = self.declared
        if not declared:
            return _Configs(default="default", configs={"default": Config("", {})})
        try:
            return remembered(
                "configs", _Configs, [repr(declared)], lambda: _ask_datasets(declared)
            )
        except (ValueError, TypeError, LookupError) as error:
            raise _bad_header(self.source, f"configs: {error}") from None


def _ask_datasets(declared: list[dict[str, Any]]) -> _Configs:
    from datasets.data_files import sanitize_patterns  # slow, so the answer is remembered
    from datasets.utils.metadata import MetadataConfigs

    named = {str(config.get("config_name", "default")): config for config in declared}
    if len(named) < len(declared):
        raise ValueError("two of them have the same name")
    configs = {}
    for name, config in named.items():
        folder = posixpath.normpath(str(config.get("data_dir") or "."))
        folder = "" if folder == "." else f"{folder}/"
        given = sanitize_patterns(config.get("data_files") or {})
        globs = {s: [posixpath.normpath(folder + path) for path in given[s]] for s in given}
        if any("\0" in path for paths in ([folder], *globs.values()) for path in paths):
            raise ValueError("a path has a NUL character")
        configs[name] = Config(folder, globs)
    try:
        default = MetadataConfigs(named).get_default_config_name()
    except ValueError:  # it has several, which matters only if `config` is not set
        default = None
    return _Configs(default=default, configs=configs)


def read_card(tree: Tree) -> Card:
    text = ""
    if readme := tree.find(CARD_NAME):
        with readme.open(share=1) as stream:
            # The header chooses the data, so stray bytes in the prose are no reason to stop.
            text = stream.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    header = _HEADER.match(text)
    ours = {"prose": text[header.end() if header else 0 :], "source": str(tree)}
    try:
        fields = header and load_yaml(header[1], unique_keys=False)
        return Card.model_validate(fields | ours if isinstance(fields, dict) else ours)
    except yaml.YAMLError as error:
        cause = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'][:3]))}: {first['msg']}"
    raise _bad_header(str(tree), cause)


def _bad_header(source: str, cause: str) -> TopkError:
    return TopkError(
        f"The header of {source}/{CARD_NAME} cannot be read ({' '.join(cause.split())}).\n"
        "It may say which files are for training: fix it, or name the files with a glob."
    )


class ChosenFiles(NamedTuple):
    train: list[str]
    validation: list[str]
    skipped: list[str]


@dataclass(frozen=True)
class FolderLayout:
    tree: Tree
    card: Card
    spec: SourceSpec
    is_hub: bool

    def choose_config(self) -> ChosenFiles:
        config = self.card.config(self.spec.config)
        patterns = config.patterns
        if not patterns:
            return self.choose_folder(config.folder)
        wanted = [self._find_split(name, patterns) for name in self._wanted_splits]
        globs = [pattern for split in wanted for pattern in patterns[split]]
        names = splits.names_near(self.tree, globs)
        for name in globs:
            if not glob.has_magic(name) and name not in names:
                raise TopkError(
                    f"The card of {self.tree} names {name!r}, which does not exist.\n"
                    "Restore the file, or take it out of the card's `configs`."
                )
        return self._choose(_splits_of(config, self.data_among(names)), names)

    def choose_folder(self, folder: str) -> ChosenFiles:
        listed = self.tree.names(folder, recursive=True)
        names = sorted(name for name in listed if not splits.is_ignored(name.removeprefix(folder)))
        if folder and not names:
            raise self.no_folder(folder)
        data = self.data_among(names)
        if not data:
            raise no_data_files(f"{self.tree}/{folder}".rstrip("/"), names)
        found = splits.splits_by_name(self.tree, data, folder)
        # A folder is chosen past the card's configs, but not past what they hold out.
        configs = list(self.card.configs().values()) if folder else []
        for config in configs:
            for split, files in _splits_of(config, data).items():
                if files and is_held_out(split):
                    found.setdefault(standard_name(split), []).extend(files)
        has_card = any(config.patterns for config in configs)
        if standard_name(self.spec.split) == "train" and "train" in found and not has_card:
            found["train"] += self._unnamed_parts(found, data, folder)
        return self._choose(found, names)

    def _unnamed_parts(self, found: Splits, data: list[str], folder: str) -> list[str]:
        """Training files that are named for no split, though other files are."""
        stray = [
            name
            for name in sorted(set(data).difference(*found.values()))
            if not (
                is_named_as_notes(name) or splits.is_named_as_held_out(name.removeprefix(folder))
            )
        ]
        if self.is_hub or self.spec.format:  # only one format is read
            kinds = set(map(formats.format_name, self.in_format(found["train"])))
            stray = [name for name in stray if formats.format_name(name) in kinds]
        stray = list(filter(formats.format_name, stray))
        # Any other file may be a copy of the training rows, or hold the rows that are held out.
        if stray and (len(found) > 1 or not all(map(splits.is_numbered_part, stray))):
            raise TopkError(
                f"{self.tree} has files named for training ({name_some(found['train'], 3)}), and "
                f"others named for no split: {name_some(stray)}.\nSet the source's "
                "`path` to a file or glob, which reads all that it matches. Or move the others "
                "away, or name them for a split in the same way."
            )
        return stray

    def data_among(self, names: Sequence[str]) -> list[str]:
        files = formats.without_notes([name for name in names if not name.endswith("/")], self.spec)
        data = [name for name in files if formats.looks_like_data(name)]
        if self.is_hub and self.spec.format != "markdown":  # its pages may outnumber its data
            data = [name for name in data if formats.format_name(name) != "markdown"] or data
        return data or (files if self.spec.format else [])

    def in_format(self, names: list[str]) -> list[str]:
        """The files to read among those of one split."""
        kinds = {name: formats.format_name(name) for name in names}
        if self.spec.format:  # picks the files so named, or else says what all of them hold
            return [name for name in names if kinds[name] == self.spec.format] or names
        if self.is_hub:  # like `datasets`: a second format is usually a copy of the same rows
            commonest = max(formats.FORMAT_NAMES, key=Counter(kinds.values()).__getitem__)
            return [name for name in names if kinds[name] == commonest]
        return [name for name in names if kinds[name]]

    def no_folder(self, folder: str) -> TopkError:
        parent, beside = folder, list[str]()
        while parent and not beside:
            parent = re.sub("[^/]*/$", "", parent)
            beside = sorted(self.tree.names(parent, recursive=False))
        found = [name for name in beside if not splits.is_ignored(name)]
        key = "sites" if self.spec.adapter == "stackexchange" else "prefix"
        return TopkError(
            f"{self.tree} has no folder {folder} with files in it. It has: {name_some(found, 30)}."
            f"\nCorrect the source's `{key}`, or set it to null to read the whole source."
        )

    @property
    def _wanted_splits(self) -> list[str]:
        return [name for name in (self.spec.split, self.spec.validation_split) if name]

    def _find_split(self, name: str, found: Splits) -> str:
        if name in found:
            return name
        for split in found:
            if standard_name(split) == standard_name(name):
                return split
        listed = "; ".join(f"{split}: {name_some(files, 3)}" for split, files in found.items())
        key = "split" if name == self.spec.split else "validation_split"
        raise TopkError(
            f"{self.tree} has no {'training' if name == 'train' else repr(name)} split, only "
            f"{listed}.\nSet `{key}` to one of these, or name the files with a path or glob."
        )

    def _choose(self, found: Splits, names: list[str]) -> ChosenFiles:
        split, *validation_split = (self._find_split(name, found) for name in self._wanted_splits)
        rivals = validation_split + ([] if is_held_out(split) else list(filter(is_held_out, found)))
        held_out = {name for rival in rivals for name in found[rival]}
        own = [name for name in found[split] if name not in held_out]
        if found[split] and not own:
            raise TopkError(
                f"In {self.tree}, the files of the split {split} are also held out, as "
                f"{' or '.join(dict.fromkeys(rivals))}: {name_some(found[split])}.\n"
                "Choose their folder with `prefix`, or name the files with a path or glob."
            )
        train = self._readable(own, names)
        validation = self._readable(found[validation_split[0]], names) if validation_split else []
        return ChosenFiles(train, validation, sorted(set(names).difference(train, validation)))

    def _readable(self, split: list[str], seen: list[str]) -> list[str]:
        chosen = self.in_format(list(dict.fromkeys(split)))
        if not chosen:
            raise no_data_files(str(self.tree), split or seen)
        if not self.is_hub:
            self._refuse_copies(chosen)
        return chosen

    def _refuse_copies(self, names: list[str]) -> None:
        first_with: dict[str, str] = {}
        for name in filter(formats.format_name, names):
            first = first_with.setdefault(stem_and_ending(name)[0], name)
            if first != name:
                kinds = sorted({str(formats.format_name(copy)) for copy in (first, name)})
                pick = f"Set `format` to {' or '.join(kinds)} to read only those files. "
                raise TopkError(
                    f"{self.tree} has both {first} and {posixpath.basename(name)}, which may hold "
                    f"the same text.\n{pick if len(kinds) > 1 else ''}"
                    "A glob reads all that it matches."
                )


def _splits_of(config: Config, names: list[str]) -> Splits:
    return {split: splits.match_globs(names, globs) for split, globs in config.patterns.items()}


def no_data_files(source: str, found: Sequence[str]) -> TopkError:
    return TopkError(
        f"{source} has no data files to train on. Found: {name_some(found)}.\n"
        f"The formats read are {formats.READABLE}. Set `format` if these are in one of them."
    )
