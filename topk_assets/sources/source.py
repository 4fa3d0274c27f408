"""One source, pinned: its files, their revision, and where their chunks are cached."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources import formats
from topk_assets.sources.chunks import Extraction
from topk_assets.sources.files import DataFile, Listing, hash_values
from topk_assets.sources.listing import list_files
from topk_assets.store import fingerprint


class Source:
    def __init__(self, spec: SourceSpec, cache: Path, code_version: str = "") -> None:
        self.listing = list_files(spec)
        self.choices = detect_across_files(self.listing, spec)
        self.spec = spec.model_copy(update=self.choices)
        self.license = spec.license or self.listing.license
        self.credit = spec.credit or self.listing.credit
        self.citation = spec.citation or self.listing.citation
        self._cache = cache / spec.label
        self._reading = fingerprint(self.spec.reading_settings, code_version)[:16]
        self._contents: dict[DataFile, str] = {}

    def splits(self) -> list[tuple[Iterable[DataFile], Window]]:
        """The files in reading order, with the rows wanted of them. Training rows come first."""
        splits = [(self.listing.files, window) for window in self.spec.windows]
        if self.spec.validation_split:
            splits.append((self.listing.validation, Window(held_out=True)))
        return splits

    @cached_property
    def revision(self) -> str:
        """The Hub commit, or else a digest of every file."""
        every = ((file, rows.held_out) for files, rows in self.splits() for file in files)
        parts = (f"{self._content(file)} {held_out}" for file, held_out in every)
        return self.listing.commit or hash_values(parts)

    def extraction(self, file: DataFile) -> Extraction:
        return Extraction(file, self.spec, self._cache / f"{self._reading}.{self._content(file)}")

    def prune_cache(self, *, saw_every_file: bool) -> None:
        """Delete chunks that were read in another way, or whose file has changed or gone."""
        contents = set(self._contents.values())
        for path in self._cache.glob("*"):
            reading, _, content = path.name.partition("-")[0].partition(".")
            if reading != self._reading or (saw_every_file and content not in contents):
                path.unlink()

    def _content(self, file: DataFile) -> str:
        if file not in self._contents:
            self._contents[file] = fingerprint(
                file.identity(), formats.format_name(file.name, self.spec)
            )
        return self._contents[file]


def detect_across_files(listing: Listing, spec: SourceSpec) -> dict[str, str]:
    """The keys that no file shows when it is read alone."""
    # Of a lazy listing only the first, since each folder costs a request.
    files = listing.files if isinstance(listing.files, list) else [*islice(listing.files, 1)]
    return {"separator": "files"} if formats.holds_a_document_a_file(files, spec) else {}
