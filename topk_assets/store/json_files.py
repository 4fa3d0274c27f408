"""Read back a small JSON file of ours, which may since have been edited or damaged."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from topk_assets.errors import explain_unreadable

Shape = TypeVar("Shape")
_adapter: Any = cache(pydantic.TypeAdapter)


def read_json(path: Path, shape: type[Shape], fix: str) -> Shape:
    with explain_unreadable(path, fix):
        return _parse(path.read_bytes(), shape)


def read_json_lines(path: Path, shape: type[Shape], fix: str) -> list[Shape]:
    with explain_unreadable(path, fix):
        lines = enumerate(path.read_bytes().splitlines(), 1)
        return [_parse(line, shape, f"line {n}, ") for n, line in lines if line.strip()]


def _parse(content: bytes, shape: type[Shape], place: str = "") -> Shape:
    try:
        parsed: Shape = _adapter(shape).validate_python(json.loads(content))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the whole"
        raise ValueError(f"{place}{key:.80}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place}{error}") from None
    return parsed
