"""One source, pinned: its files, their revision, and where their chunks are cached."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from topk_assets.progress import track
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources import formats
from topk_assets.sources.chunks import Extraction
from topk_assets.sources.files import DataFile, Listing, hash_values
from topk_assets.sources.findings import Findings
from topk_assets.sources.listing import list_files
from topk_assets.store import fingerprint

READING_VERSION = 4  # raise it when the same file can give other rows


class Source:
    def __init__(self, spec: SourceSpec, cache: Path, findings: Findings | None = None) -> None:
        self.listing, self.findings = list_files(spec), findings or Findings()
        self.choices = detect_across_files(self.listing, spec, self.findings)
        self.spec = spec.model_copy(update=self.choices)
        self.license = spec.license or self.listing.license
        self.credit = spec.credit or self.listing.credit
        self.citation = spec.citation or self.listing.citation
        self.columns_taken = formats.ColumnsTaken()
        self._cache = cache
        self._reading = fingerprint(self.spec.reading_settings, READING_VERSION)[:16]
        self._contents: dict[DataFile, str] = {}
        self._known_contents: set[str] = set()

    def splits(self) -> list[tuple[Iterable[DataFile], Window]]:
        """The files in reading order, with the rows wanted of them. Training rows come first."""
        splits = [(self.listing.files, window) for window in self.spec.windows]
        if self.spec.validation_split:
            splits.append((self.listing.validation, Window(held_out=True)))
        return splits

    @cached_property
    def revision(self) -> str:
        """The Hub commit, or else a digest of every file."""
        if self.listing.commit:
            return self.listing.commit
        every = [(file, rows.held_out) for files, rows in self.splits() for file in files]
        parts = (f"{self._content(file)} {held_out}" for file, held_out in every)
        sizes = (file.size / 1e6 for file, _ in every)
        revision = hash_values(track(parts, "hashing the source", sizes, "MB"))
        self.save_findings()
        return revision

    def save_findings(self) -> None:
        self.findings.save(self._every_file())

    def extraction(self, file: DataFile) -> Extraction:
        return Extraction(file, self.spec, self._cache / f"{self._reading}.{self._content(file)}")

    def may_need(self, chunk: str, *, saw_every_file: bool) -> bool:
        """False for a cached chunk that was read in another way, or whose file has changed."""
        reading, _, content = chunk.partition("-")[0].partition(".")
        is_listed = not saw_every_file or content in self._known_contents
        return reading == self._reading and is_listed

    def stamp(self) -> object:
        """Changes if any file may have. No file is read for it."""
        stamps = (f"{file.name} {file.stamp}" for file in self._every_file())
        return self.listing.commit or hash_values(stamps)

    def _every_file(self) -> Iterator[DataFile]:
        yield from self.listing.files
        yield from self.listing.validation

    def _content(self, file: DataFile) -> str:
        if file not in self._contents:
            identity = self.findings.of(file, "identity", file.identity)
            self._contents[file] = fingerprint(identity, formats.format_name(file.name, self.spec))
            self._known_contents.add(self._contents[file])
        return self._contents[file]


def detect_across_files(
    listing: Listing, spec: SourceSpec, findings: Findings | None = None
) -> dict[str, str]:
    """The keys that no file shows when it is read alone."""
    # Of a lazy listing only the first, since each folder costs a request.
    files = listing.files if isinstance(listing.files, list) else [*islice(listing.files, 1)]
    return {"separator": "files"} if formats.holds_a_document_a_file(files, spec, findings) else {}
