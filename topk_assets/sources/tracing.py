"""From a story's `id` to its file and row, through a small table in the output folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pydantic

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, Listing
from topk_assets.store.json_files import read_json


class FileRow(NamedTuple):
    file: str  # relative to the source
    row: int  # among that file's documents, from 0


class _Run(pydantic.BaseModel):
    first_id: int
    first_row: int
    rows: int


class _File(pydantic.BaseModel):
    name: str
    ids: list[_Run]


class _Table(pydantic.BaseModel):
    files: list[_File]
    validation_files: list[_File]


class RowsRead(dict[DataFile, list[dict[str, int]]]):
    """The files in reading order, each with the ids that its rows were given."""

    def add(self, file: DataFile, *, first_id: int, first_row: int, rows: int) -> None:
        runs = self.setdefault(file, [])
        if runs and runs[-1]["first_id"] - runs[-1]["first_row"] == first_id - first_row:
            runs[-1]["rows"] = max(runs[-1]["rows"], first_id + rows - runs[-1]["first_id"])
        elif rows:
            runs.append({"first_id": first_id, "first_row": first_row, "rows": rows})

    def table(self, listing: Listing) -> bytes:
        held_out, table = set(listing.validation), dict[str, Any](files=[], validation_files=[])
        for file, runs in self.items():
            entry = {"name": file.name, "ids": runs}
            table["validation_files" if file in held_out else "files"].append(entry)
        return json.dumps(table).encode()


def table_name(source: str | None = None) -> str:
    return f"source_files_{source}.json" if source else "source_files.json"


def with_current_names(stored: bytes, listing: Listing) -> bytes:
    """The same content, read in the same order, may since have been renamed."""
    table = json.loads(stored)
    for key, files in {"files": listing.files, "validation_files": listing.validation}.items():
        for entry, file in zip(table[key], files, strict=False):
            entry["name"] = file.name
    return json.dumps(table).encode()


def trace_story(folder: Path, id: int, split: str, source: str | None = None) -> FileRow:
    """`split` is the story's own, and `source` the name of its source in a mix."""
    if not (path := folder / table_name(source)).exists():
        raise TopkError(f"{path} does not exist. Build again; in a mix, name the story's source.")
    table = read_json(path, _Table, "Build again to write it anew.")
    has_own_files = split == "validation" and table.validation_files
    for file in table.validation_files if has_own_files else table.files:
        for run in file.ids:
            if 0 <= id - run.first_id < run.rows:
                return FileRow(file.name, run.first_row + id - run.first_id)
    raise TopkError(f"No {split} row has the id {id} in {path}. Take the id from a story file.")
