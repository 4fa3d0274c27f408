"""What a folder was last built from: to say what a rebuild changes, or to spare another dataset."""

import json
import logging
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.hub.cards import recipe_in
from topk_assets.paths import local_path
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import changed_settings, shared_settings
from topk_assets.store import Store, fingerprint
from topk_assets.store.manifest import BOOKKEEPING, FileRecord

log = logging.getLogger(__name__)

_NOTE = Path(BOOKKEEPING, "recipe.json")


def note_of(recipe: Recipe) -> dict[str, Any]:
    """Take it when a build starts, since a source or word list may be gone when it ends."""
    return {"settings": shared_settings(recipe), "made_from": _made_from(recipe)}


def write_note(note: Mapping[str, Any], store: Store) -> None:
    (aside := store.scratch() / _NOTE.name).write_text(json.dumps(note, indent=1))
    aside.replace(store.root / _NOTE)


def make_way(recipe: Recipe, *, spare_others: bool) -> list[str]:
    """Say what the build will change. `spare_others` is for a default folder."""
    lines = []
    if spare_others and (moved := _move_other_build(recipe)):
        lines.append(f"The build from another source or word list is now in {moved}")
    elif (recipe.folder / _NOTE).exists() and (noted := _read(recipe.folder)):
        changed = "; ".join(changed_settings(noted["settings"], shared_settings(recipe)))
        if changed:
            lines.append(f"Changed since the last build: {changed}")
    for line in lines:
        log.info(line)
    return lines


def _move_other_build(recipe: Recipe) -> Path | None:
    """If the folder was built from another source or word list, rename it, and say to what."""
    store = Store(folder := recipe.folder)
    if not store.installed():
        return None
    with store.locked():
        noted = _read(folder)
        if noted and noted["made_from"] == _made_from(recipe):
            return None
        is_begun_only = not noted and not (folder / "stats.json").exists()
        if is_begun_only:
            return None
        words = recipe.vocabulary and recipe.vocabulary.lexicon
        for path in (*(source.path for source in recipe.source), words, recipe.tokenizer.path):
            found = path and _on_disk(path)
            if found and found.resolve().is_relative_to(folder.resolve()):
                raise TopkError(
                    f"{path} is inside {folder}, which holds another dataset and would be moved "
                    "aside.\nSet --out or --name."
                )
        names = (folder.with_name(f"{folder.name}-earlier{n}") for n in count(1))
        return folder.rename(next(name for name in names if not os.path.lexists(name)))


def _made_from(recipe: Recipe) -> str:
    """A digest, since a folder holds no local path. A source that grows is the same source."""
    places = [
        os.path.realpath(path) if (path := _on_disk(source.path)) else source.shown_path
        for source in recipe.source
    ]
    words = recipe.vocabulary and recipe.vocabulary.lexicon
    content = words and local_path(words).is_file() and FileRecord.of(local_path(words)).sha256
    return fingerprint(places, [source.column for source in recipe.source], content)


def _on_disk(path: str) -> Path | None:
    if "://" in path:
        return None
    found = local_path(path)
    return found if found.exists() or "*" in path else None


def _read(folder: Path) -> dict[str, Any] | None:
    """The first release kept no note, but its card has the recipe. None if neither can be read."""
    try:
        if (folder / _NOTE).exists():
            noted = json.loads((folder / _NOTE).read_bytes())
            return {key: noted[key] for key in ("settings", "made_from")}
        if (folder / "README.md").exists():
            shown = recipe_in((folder / "README.md").read_text("utf-8"))
            return note_of(Recipe.from_settings(shown, origin="Its card"))
    except (ValueError, LookupError, TypeError, RecursionError, TopkError):
        log.warning("The note of what %s was built from is damaged.", folder)
    return None
