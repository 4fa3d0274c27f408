"""What a folder was last built from: to say what a rebuild changes, or to spare another dataset."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pydantic

from topk_assets.assets.recipe_inputs import is_local, made_from
from topk_assets.assets.source import IdSource, SourceStep
from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import BOOKKEEPING, FileRecord, fingerprint
from topk_assets.engine.paths import local_path
from topk_assets.engine.store import Store
from topk_assets.publish.cards import recipe_in
from topk_assets.recipe import Recipe
from topk_assets.recipe.made_from import MadeFrom, refusal
from topk_assets.recipe.shown import changed_settings, shared_settings

log = logging.getLogger(__name__)

_NOTE = Path(BOOKKEEPING, "recipe.json")


class _Note(pydantic.BaseModel):
    settings: dict[str, Any]
    made_from: MadeFrom | str | None = None  # release 2 kept one digest, and release 1 no note


def note_of(recipe: Recipe, sources: Sequence[SourceStep]) -> dict[str, Any]:
    """Take it when a build starts, since a source or word list may be gone when it ends."""
    note = _Note(settings=shared_settings(recipe), made_from=made_from(recipe, sources))
    return note.model_dump(mode="json")


def write_note(note: Mapping[str, Any], store: Store) -> None:
    aside = store.scratch() / _NOTE.name  # where the next build clears up after a kill
    aside.write_text(json.dumps(note, indent=1))
    aside.replace(store.root / _NOTE)


def make_way(recipe: Recipe, *, spare_others: bool) -> list[str]:
    """Say what the build will change. `spare_others` is for a default folder."""
    moved = _move_other_build(recipe) if spare_others and not recipe.replace else None
    if moved:
        line = f"The build from another source or word list is now in {moved}"
    else:
        noted = (recipe.folder / _NOTE).exists() and _read(recipe.folder)
        changed = noted and "; ".join(changed_settings(noted.settings, shared_settings(recipe)))
        if not changed:
            return []
        line = f"Changed since the last build: {changed}"
    log.info(line)
    return [line]


def refuse_other_build(recipe: Recipe, sources: Sequence[SourceStep]) -> None:
    """For the holder of the folder's lock, before any work."""
    if recipe.replace:
        return
    if noted := _read(recipe.folder):
        if difference := _difference(noted, recipe, sources):
            problem = f"{recipe.folder} holds another dataset: it was built {difference}."
            raise refusal(problem, "out")
    elif (recipe.folder / _NOTE).exists():
        problem = f"{recipe.folder / _NOTE} is damaged, so the folder may hold another dataset."
        raise refusal(problem, "out")


def _move_other_build(recipe: Recipe) -> Path | None:
    """If the folder was built from another source or word list, rename it, and say to what."""
    folder = recipe.folder
    store = Store(folder)
    if not store.installed():
        return None
    with store.locked():
        if noted := _read(folder):
            if not _difference(noted, recipe, ()):  # which spares listing the sources again
                return None
            sources = [
                IdSource(recipe) if recipe.reads_ids else SourceStep(recipe, spec)
                for spec in recipe.source
            ]
            if not _difference(noted, recipe, sources):
                return None
        elif not (folder / "stats.json").exists():  # it was only begun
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


def _difference(noted: _Note, recipe: Recipe, sources: Sequence[SourceStep]) -> str | None:
    now = made_from(recipe, sources)
    if isinstance(noted.made_from, MadeFrom):
        return now.difference(noted.made_from)
    if noted.made_from == _release_2_digest(recipe):
        return None
    if difference := now.difference(MadeFrom.shown_in(noted.settings)):
        return difference
    # The names agree and the digest does not. That is a move only if they moved with the project.
    inputs = [*now.sources, *filter(None, [now.word_list])]
    fixed = [each for each in inputs if each.place and not each.is_relative]
    return f"from another {fixed[0]}" if noted.made_from and fixed else None


def _release_2_digest(recipe: Recipe) -> str:
    places = []
    for source in recipe.source:
        path = _on_disk(source.path)
        places.append(os.path.realpath(path) if path else source.shown_path)
    words = recipe.vocabulary and recipe.vocabulary.lexicon
    content = words and local_path(words).is_file() and FileRecord.of(local_path(words)).sha256
    return fingerprint(places, [source.column for source in recipe.source], content)


def _on_disk(path: str) -> Path | None:
    return local_path(path) if "://" not in path and is_local(path) else None


def _read(folder: Path) -> _Note | None:
    """The note, or else the recipe in the folder's card. None if neither can be read."""
    for file in (folder / _NOTE, folder / "README.md"):
        if not (file.is_file() and (folder / BOOKKEEPING).exists()):
            continue
        try:
            if file.name == _NOTE.name:
                noted = _Note.model_validate_json(file.read_bytes())
            elif shown := recipe_in(file.read_text("utf-8", "replace")):
                noted = _Note(settings=shown)
            else:
                continue
            MadeFrom.shown_in(noted.settings)
            return noted
        except (ValueError, TypeError, RecursionError):
            log.warning("%s is damaged, and does not say what the folder was built from.", file)
    return None
