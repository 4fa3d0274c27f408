"""A dataset card's YAML header: its licence, and the files that its `configs` name."""

import re
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from topk_assets.errors import TopkError

CARD_NAME = "README.md"
_HEADER = re.compile(r"\s*---[ \t]*\r?\n(.*?\n)---[ \t]*(?:\r?\n|$)", re.DOTALL)


class SplitFiles(BaseModel, coerce_numbers_to_str=True):
    split: str
    path: str | list[str]


class Config(BaseModel, coerce_numbers_to_str=True):
    config_name: str = "default"
    default: bool = False
    data_dir: str | None = None
    data_files: str | list[str] | list[SplitFiles] | dict[str, str | list[str]] | None = None

    def patterns(self) -> dict[str, list[str]]:
        """Each split's globs, however the card spells them."""
        if isinstance(self.data_files, dict):
            return {split: _as_list(paths) for split, paths in self.data_files.items()}
        splits: dict[str, list[str]] = {}
        for entry in _as_list(self.data_files):
            if isinstance(entry, str):
                entry = SplitFiles(split="train", path=entry)
            splits.setdefault(entry.split, []).extend(_as_list(entry.path))
        return splits


class Card(BaseModel, coerce_numbers_to_str=True):
    licenses: str | list[str] | None = Field(None, alias="license")
    configs: list[Config] | None = None

    @property
    def license(self) -> str | None:
        return ", ".join(_as_list(self.licenses)) or None

    def default_config(self, source: str) -> Config:
        configs = self.configs or [Config()]
        defaults = [
            c for c in configs if len(configs) == 1 or c.default or c.config_name == "default"
        ]
        if len(defaults) != 1:
            names = ", ".join(config.config_name for config in configs)
            raise TopkError(
                f"The card of {source} has several configs ({names}) and no single default.\n"
                "Name a local folder or glob that holds the files of the one you want."
            )
        return defaults[0]


def parse_card(readme: bytes, source: str) -> Card:
    # Only the header matters, so stray bytes in the prose are no reason to stop.
    header = _HEADER.match(readme.decode("utf-8-sig", errors="replace"))
    try:
        fields = yaml.safe_load(header[1]) if header else None
        return Card.model_validate(fields if isinstance(fields, dict) else {})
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
