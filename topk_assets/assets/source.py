"""`source`, and `source_<name>` in a mix: the revision that the build is pinned to.

It copies no document. Later steps read rows through it, and the decoded rows are cached.
"""

import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.paths import local_path
from topk_assets.engine.store import Store
from topk_assets.engine.story_files import MANY_ROWS, usable_val_frac
from topk_assets.languages.ids import Part, list_id_files, list_id_folder
from topk_assets.languages.languages import LANGUAGES
from topk_assets.publish.cards import Credit
from topk_assets.recipe import Recipe, SourceSpec, settings_of
from topk_assets.sources.access import File, reporting_os_errors
from topk_assets.sources.files import DataFile, hash_values, name_some
from topk_assets.sources.memo import Memo
from topk_assets.sources.rows import RowRange, extract
from topk_assets.sources.sampling import is_large, training_rows
from topk_assets.sources.source import READING_VERSION, Snapshot, Source, table_name, take_snapshot
from topk_assets.stories.judge import Judge

log = logging.getLogger(__name__)

_CACHE, _MEMOS = "decoded-rows", "source-findings"  # in the store's cache
_CHUNK_NAME = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{32}-\d+")

Splits = dict[str, list[File]]


class SourceStep(Step):
    description = "The documents, pinned to a commit or to their content."
    group = "corpus"
    version = READING_VERSION

    def __init__(self, recipe: Recipe, spec: SourceSpec, name: str = "source") -> None:
        self.recipe, self.spec, self.name = recipe, spec, name
        self.settings, self.indirect_settings = settings_of(spec), spec.shown_path

    @cached_property
    def files(self) -> Source:
        return Source(self.spec, self._cache / _CACHE, Memo(self.memo_path))

    @property
    def memo_path(self) -> Path:
        """What is found in a file also depends on how it is read."""
        key = fingerprint(self.name, self.spec.reading_settings, READING_VERSION)
        return self._cache / _MEMOS / key

    @property
    def _cache(self) -> Path:
        return Store(self.recipe.folder).cache

    @property
    def commit(self) -> str | None:
        return self.files.listing.commit

    @property
    def sees_every_file(self) -> bool:
        raise NotImplementedError

    def revision(self, build: Build) -> str:
        raise NotImplementedError

    def val_frac(self, build: Build) -> float:
        """Neither a `limit` nor a budget changes it, so a trial splits as the whole build does."""
        if not self.recipe.chooses_val_frac:
            return self.recipe.val_frac
        return usable_val_frac(self._rows_to_draw_from(build), self.recipe.val_frac)

    def drawing(self, build: Build, judge: Judge) -> Judge:
        """`judge`, with this `val_frac`. A step that uses it has that in its `content`."""
        return replace(judge, val_frac=self.val_frac(build))

    def _rows_to_draw_from(self, build: Build) -> int:
        """Exact up to `MANY_ROWS`."""
        raise NotImplementedError

    def credit(self, build: Build) -> Credit:
        files = self.files
        return Credit(
            self.spec.shared_path, self.revision(build), files.license, files.credit, files.citation
        )

    def prepare(self) -> None:
        if "://" not in self.spec.path:
            # Not `resolve`, which raises RuntimeError for a loop of links.
            out, path = (
                Path(os.path.realpath(p)) for p in (self.recipe.folder, local_path(self.spec.path))
            )
            if path == out or path.is_relative_to(out / "data"):
                raise TopkError(
                    f"A build in {out} would change its source. Set another `out` (--out)."
                )

    def stamp(self) -> object:
        return self.files.stamp()

    def content(self, build: Build) -> object:
        return self.facts(build)

    def facts(self, build: Build) -> dict[str, object]:
        credit = self.credit(build)
        return {"source": credit.path, "revision": credit.revision, "license": credit.license}

    def make(self, build: Build) -> Draft:
        return seal(build.store.scratch(), self.facts(build))

    def warnings(self, build: Build) -> Iterable[str]:
        if skipped := self.files.listing.skipped:
            yield f"{len(skipped)} file(s) of the source are not read: {name_some(skipped)}"


class CountedSource(SourceStep):
    """Its rows are counted and digested, so that they can be cut into ranges."""

    rows_needed: int | None = None  # None is all
    _snapshot: Snapshot | None = None

    @property
    def sees_every_file(self) -> bool:
        return self.rows_needed is None

    def snapshot(self, build: Build) -> Snapshot:
        if self._snapshot is None:
            extracting = partial(extract, build.workers)
            self._snapshot = take_snapshot(self.files, extracting, rows=self.rows_needed)
            for line in describe_choices(self._snapshot.choices):
                log.info("detected %s", line)
        return self._snapshot

    def revision(self, build: Build) -> str:
        return self.snapshot(build).revision


class OnlySource(CountedSource):
    """The source of a recipe that is no mix. It is cut into shards."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, recipe.source[0])
        self.lexicon_rows = 0
        if recipe.vocabulary and not recipe.vocabulary.has_lexicon_file:
            # Enough rows to hold the sample's training stories, with room for an unlucky split.
            expected = recipe.vocabulary.lexicon_sample / (1 - recipe.val_frac)
            self.lexicon_rows = math.ceil(expected * 1.1) + 100
        if recipe.limit:
            counted = MANY_ROWS if recipe.chooses_val_frac else 0
            self.rows_needed = max(recipe.limit, self.lexicon_rows, counted)
        self._shards: dict[str, RowRange] = {}

    def _rows_to_draw_from(self, build: Build) -> int:
        return sum(rows.count for rows in self.snapshot(build).splits if not rows.held_out)

    def shards(self, build: Build) -> dict[str, RowRange]:
        if not self._shards:
            splits = self.snapshot(build).first(self.recipe.limit)
            ranges = (shard for rows in splits for shard in rows.divide(self.recipe.shard_size))
            self._shards = {f"{number:05d}": rows for number, rows in enumerate(ranges)}
            log.info(f"source: {sum(rows.count for rows in splits):,} rows")
        return self._shards

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        return {table_name(): self.snapshot(build).rows_read.table(self.files.listing)}

    def facts(self, build: Build) -> dict[str, object]:
        shards, choices = self.shards(build).values(), self.snapshot(build).choices
        return super().facts(build) | {
            "rows": sum(rows.count for rows in shards),
            "shards": len(shards),
            "source_files": len(choices),
            "source_bytes": sum(file.size for file in choices),
            "detected": "; ".join(describe_choices(choices)) or None,
        }


class MixedSource(SourceStep):
    """How much of it is read depends on the tokenizer, so it is pinned by its files alone."""

    def __init__(self, recipe: Recipe, spec: SourceSpec) -> None:
        super().__init__(recipe, spec, f"source_{spec.label}")
        self.quota = recipe.quota_of(spec)
        self.wanted_share = self.quota and round(recipe.share_of(spec), 6)
        self.settings = self.settings, self.quota
        self._rows: int | None = None

    def _rows_to_draw_from(self, build: Build) -> int:
        """Of the whole mix, so that its sources all give the same share."""
        mixed = [step for step in build.steps if isinstance(step, MixedSource)]
        drawing, rows = [each for each in mixed if not each.spec.has_own_validation], 0
        if any(is_large(each.files) and not each.spec.has_rows for each in drawing):
            return MANY_ROWS
        for source in drawing:
            if rows < MANY_ROWS:
                rows += source._count_rows(build)
        return rows

    def _count_rows(self, build: Build) -> int:
        if self._rows is None:
            ranges = training_rows(self.files, build.workers, rows=MANY_ROWS)
            self._rows = sum(rows.count for rows in ranges)
        return self._rows

    @property
    def sees_every_file(self) -> bool:
        return not self.commit

    def revision(self, build: Build) -> str:
        return self.files.revision

    def rows_read(self) -> object:
        """All that decides which rows it gives, in which order, and none of its names."""
        said_of_it = {"path", "revision", "name", "license", "credit", "citation"}
        keys = {k: v for k, v in settings_of(self.spec).items() if k not in said_of_it}
        # A digest covers the files chosen. A commit does not, and there the path chooses.
        chosen = self.spec.shown_path if self.commit else None
        return READING_VERSION, self.files.revision, chosen, keys, self.files.spec.reading_settings

    def facts(self, build: Build) -> dict[str, object]:
        wanted = {"wanted_tokens": self.quota, "wanted_share": self.wanted_share}
        return super().facts(build) | wanted


class IdSource(SourceStep):
    """`format: ids`: sentences that were tokenized, and maybe perturbed, elsewhere."""

    commit = None

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, recipe.source[0])
        self.indirect_settings = recipe.perturbations and recipe.perturbations.languages

    @cached_property
    def by_language(self) -> dict[str | None, Splits]:
        """With `perturbations`, `path` holds every language's folder. Else it is one corpus."""
        path, split = local_path(self.spec.path).absolute(), self.spec.split
        with reporting_os_errors(path):
            if self.recipe.perturbations:
                if split not in ("train", "10M", "100M"):
                    raise TopkError(f"Files of ids have no split {split}. Use 10M or 100M.")
                part: Part = "100M" if split == "100M" else "10M"
                languages = self.recipe.perturbations.languages
                return {name: _with_dev(list_id_files(path, name, part)) for name in languages}
            if not path.is_dir():
                return {None: {"train": _pin([path]), "validation": []}}
            # Its place may say which language it is in, and so which markers it holds.
            name = path.parent.name.removeprefix("babylm_")
            return {name if name in LANGUAGES else None: _with_dev(list_id_folder(path, ".train"))}

    @property
    def _every_file(self) -> list[File]:
        return [
            f for splits in self.by_language.values() for files in splits.values() for f in files
        ]

    @cached_property
    def _revision(self) -> str:
        memo = Memo(self.memo_path)
        revision = hash_values(
            f"{Path(file.name).suffix} {memo.of(file, 'identity', file.identity)}"
            for file in self._every_file
        )
        memo.save(self._every_file)
        return revision

    def revision(self, build: Build) -> str:
        return self._revision

    def credit(self, build: Build) -> Credit:
        spec = self.spec
        return Credit(spec.shared_path, self._revision, spec.license, spec.credit, spec.citation)

    def stamp(self) -> object:
        return [file.stamp for file in self._every_file]

    def facts(self, build: Build) -> dict[str, object]:
        sizes = [file.size for file in self._every_file]
        return super().facts(build) | {"source_files": len(sizes), "source_bytes": sum(sizes)}

    def warnings(self, build: Build) -> Iterable[str]:
        return ()


def describe_choices(choices: Mapping[DataFile, dict[str, str]]) -> list[str]:
    """What was detected about the files, since a wrong guess would otherwise go unseen."""
    files = defaultdict(list)
    for file, found in choices.items():
        unusual = (
            f"{key}: {value}" for key, value in found.items() if (key, value) != ("column", "text")
        )
        if shown := ", ".join(unusual):
            files[shown].append(file.name)
    return [f"{shown} (in {name_some(names, 3)})" for shown, names in files.items()][:20]


def _with_dev(train: list[Path]) -> Splits:
    dev = train[0].parent.with_name("babylm_dev")
    return {
        "train": _pin(train),
        "validation": _pin(list_id_folder(dev, ".dev") if dev.exists() else []),
    }


def _pin(paths: list[Path]) -> list[File]:
    return [File.on_disk(path) for path in paths]


def prune_source_cache(build: Build) -> None:
    """After a whole build, delete the decoded rows and findings that no source needs."""
    sources = [step for step in build.steps if isinstance(step, SourceStep)]
    if any(isinstance(source, IdSource) for source in sources):  # it has no decoded rows
        return
    for path in (build.store.cache / _CACHE).glob("*"):
        if not any(s.files.may_need(path.name, saw_every_file=s.sees_every_file) for s in sources):
            path.unlink()
    for path in {*(build.store.cache / _MEMOS).glob("*")} - {s.memo_path for s in sources}:
        path.unlink()
    for path in build.store.cache.glob("*/*"):  # release 1 had a folder for each source
        if path.parent.name != _CACHE and _CHUNK_NAME.fullmatch(path.name):
            path.unlink()
