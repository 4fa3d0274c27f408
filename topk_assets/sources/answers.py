"""Answers that cannot change and are slow to get, kept as JSON beside the Hub's cache."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.sources.cache_files import write_whole
from topk_assets.sources.files import hash_values

_log = logging.getLogger(__name__)


def remembered(
    kind: str, question: Iterable[str | int], ask: Callable[[], Any], *, anew: bool = False
) -> Any:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "topk_assets", kind, f"{hash_values(question)}.json")
    if path.exists() and not anew:
        return read_cached(path)
    answer = ask()
    try:
        write_whole(path, json.dumps(answer).encode())
    except OSError as error:
        _log.warning("The source's %s are not kept for offline builds and reruns: %s", kind, error)
    return answer


def read_cached(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise TopkError(f"A cached file about the source is damaged.\nDelete {path}") from error
