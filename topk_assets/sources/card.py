"""A dataset card's licence, credit and citation, and the files that its `configs` name."""

import difflib
import posixpath
import re
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from topk_assets.errors import TopkError
from topk_assets.recipe.bounded_yaml import BoundedLoader
from topk_assets.sources.files import Tree, name_some

CARD_NAME = "README.md"
_HEADER = re.compile(r"\s*---[ \t]*\r?\n(.*?\n)---[ \t]*(?:\r?\n|$)", re.DOTALL)
# The Hub's card template has this line. Left unfilled, it says "[More Information Needed]".
_CREDIT = re.compile(
    r"^[-* ]*(?:curated by|created by|authors?)\**:\** *+(?!\[More Information)(\S.*?)\s*$",
    re.IGNORECASE | re.MULTILINE,
)
_BIBTEX = re.compile(r"^ *@[A-Za-z]+ *\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}", re.MULTILINE)


class SplitFiles(BaseModel, coerce_numbers_to_str=True):
    split: str
    path: str | list[str]


class Config(BaseModel, coerce_numbers_to_str=True):
    config_name: str = "default"
    default: bool = False
    data_dir: str | None = None
    data_files: str | list[str] | list[SplitFiles] | dict[str, str | list[str]] | None = None

    @property
    def folder(self) -> str:
        folder = posixpath.normpath(self.data_dir or ".")
        return "" if folder == "." else f"{folder}/"

    def patterns(self) -> dict[str, list[str]]:
        """Each split's globs from the source's root, however the card spells them."""
        entries = self.data_files
        if isinstance(entries, dict):
            entries = [SplitFiles(split=split, path=paths) for split, paths in entries.items()]
        splits: dict[str, list[str]] = {}
        for entry in _as_list(entries):
            if isinstance(entry, str):
                entry = SplitFiles(split="train", path=entry)
            paths = (posixpath.normpath(self.folder + path) for path in _as_list(entry.path))
            splits.setdefault(entry.split, []).extend(paths)
        return splits


class Card(BaseModel, coerce_numbers_to_str=True):
    licenses: str | list[str] | None = Field(None, alias="license")
    license_name: str | None = None  # says what `other` is
    configs: list[Config] | None = None
    prose: str = ""

    @property
    def license(self) -> str | None:
        named = (self.license_name or n if n == "other" else n for n in _as_list(self.licenses))
        return ", ".join(named) or None

    @property
    def credit(self) -> str | None:
        return "; ".join(_CREDIT.findall(self.prose)) or None

    @property
    def citation(self) -> str | None:
        return "\n\n".join(entry.strip() for entry in _BIBTEX.findall(self.prose)) or None

    def config(self, name: str | None, source: str) -> Config:
        """The config called `name`, or the default one."""
        configs = self.configs or [Config()]
        if name is None:
            found = [
                c for c in configs if len(configs) == 1 or c.default or c.config_name == "default"
            ]
        else:
            found = [config for config in configs if config.config_name == name]
        if len(found) == 1:
            return found[0]
        names = [config.config_name for config in configs]
        if name is None:
            raise TopkError(
                f"The card of {source} has several configs ({name_some(names, 30)}) and no single "
                "default.\nSet the source's `config` to one of them."
            )
        closest_first = difflib.get_close_matches(name, names, n=len(names), cutoff=0)
        raise TopkError(
            f"{source} has {'several configs called' if found else 'no config'} {name!r}. "
            f"Its configs: {name_some(closest_first, 30)}.\n"
            "Set `config` to one of them, or choose a folder with `prefix`."
        )


def read_card(tree: Tree) -> Card:
    if (readme := tree.find(CARD_NAME)) is None:
        return Card(license=None)
    with readme.open(share=1) as stream:
        content = stream.read()
    return _parse_card(content, str(tree))


def _parse_card(readme: bytes, source: str) -> Card:
    # The header chooses the data, so stray bytes in the prose are no reason to stop.
    text = readme.decode("utf-8-sig", errors="replace")
    header = _HEADER.match(text)
    prose = {"prose": text[header.end() if header else 0 :].replace("\r\n", "\n")}
    try:
        fields = yaml.load(header[1], BoundedLoader) if header else None
        return Card.model_validate(fields | prose if isinstance(fields, dict) else prose)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'][:3]))}: {first['msg']}"
    raise TopkError(
        f"The header of {source}/{CARD_NAME} cannot be read ({cause}).\n"
        "It may say which files are for training: fix it, or name the files with a glob."
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
