"""Answers that cannot change and are slow to get, kept as JSON beside the Hub's cache."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from topk_assets.sources.cache_files import write_whole
from topk_assets.sources.files import hash_values
from topk_assets.store.json_files import Shape, read_json

_log = logging.getLogger(__name__)


def remembered(
    kind: str,
    shape: type[Shape],
    question: Iterable[str | int],
    ask: Callable[[], Shape],
    *,
    anew: bool = False,
) -> Shape:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "topk_assets", kind, f"{hash_values(question)}.json")
    if path.exists() and not anew:
        return read_cached(path, shape)
    answer = ask()
    try:
        write_whole(path, json.dumps(answer, default=dict).encode())
    except OSError as error:
        _log.warning("The source's %s are not kept for offline builds and reruns: %s", kind, error)
    return answer


def read_cached(path: Path, shape: type[Shape]) -> Shape:
    return read_json(path, shape, f"It is a cached file about the source. Delete {path}")
