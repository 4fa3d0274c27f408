"""One source, pinned: its files, their revision, and where their chunks are cached."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from topk_assets.recipe import SourceSpec
from topk_assets.sources import formats
from topk_assets.sources.chunks import Extraction
from topk_assets.sources.files import DataFile, Listing, hash_values
from topk_assets.sources.listing import list_files
from topk_assets.store import fingerprint


class Source:
    def __init__(self, spec: SourceSpec, cache: Path, code_version: str = "") -> None:
        self.spec, self.listing = spec, list_files(spec)
        self.choices: dict[str, str] = {}  # what was detected from the files as a whole
        if formats.holds_a_document_a_file(_first_files(self.listing), spec):
            self.choices = {"separator": "files"}
            self.spec = spec.model_copy(update=self.choices)
        self.license = spec.license or self.listing.license
        self._cache, self._code_version = cache / spec.label, code_version
        self._identities: dict[DataFile, str] = {}
        self._keys: set[str] = set()  # of the files that were asked for

    def splits(self) -> list[tuple[Iterable[DataFile], bool | None]]:
        """The files in reading order, and whether they are held out. None: the hash decides."""
        if self.spec.validation_split is None:
            return [(self.listing.files, None)]
        return [(self.listing.files, False), (self.listing.validation, True)]

    @cached_property
    def revision(self) -> str:
        """The Hub commit, or else a digest of every file."""
        files = (file for files, _ in self.splits() for file in files)
        return self.listing.commit or hash_values(map(self.identity, files))

    def identity(self, file: DataFile) -> str:
        if file not in self._identities:
            self._identities[file] = file.identity()
        return self._identities[file]

    def extraction(self, file: DataFile) -> Extraction:
        how = formats.format_name(file.name, self.spec), self.spec.reading_settings
        self._keys.add(key := fingerprint(self.identity(file), how, self._code_version))
        return Extraction(file, self.spec, self._cache / key)

    @property
    def was_read(self) -> bool:
        return bool(self._keys)

    def prune_cache(self) -> None:
        """Delete the chunks of every file, or version of one, that was not asked for."""
        for path in self._cache.glob("*"):
            if path.name.partition("-")[0] not in self._keys:
                path.unlink()


def _first_files(listing: Listing) -> list[DataFile]:
    """Those of a lazy listing cost a request for each folder."""
    return list(listing.files if isinstance(listing.files, list) else islice(listing.files, 1))
