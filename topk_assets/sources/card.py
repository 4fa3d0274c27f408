"""A dataset card's licence, credit and citation, and the files that its `configs` name."""

import difflib
import posixpath
import re
from functools import cached_property
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, Field, ValidationError

from topk_assets.errors import TopkError
from topk_assets.recipe.bounded_yaml import load_yaml
from topk_assets.sources.answers import remembered
from topk_assets.sources.files import Tree, name_some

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
        if not (declared := self.declared):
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
        splits = sanitize_patterns(config.get("data_files") or {})
        globs = {s: [posixpath.normpath(folder + path) for path in splits[s]] for s in splits}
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
