"""The rows of a source, counted and digested, so that they can be cut into shards.

Plain Parquet is only scanned, and later read in place. Anything else is extracted into chunks.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from topk_assets.errors import TopkError
from topk_assets.sources import chunks, filters, formats
from topk_assets.sources.chunks import Chunk, Extraction
from topk_assets.sources.files import DataFile, FirstGroups, RowGroup, hash_values, name_some
from topk_assets.sources.formats import parquet
from topk_assets.sources.ranges import ChunkSpan, ParquetSpan, PickedSpan, RowRange, Span
from topk_assets.sources.source import Source
from topk_assets.sources.tracing import RowsRead

Extract = Callable[[Sequence[Extraction]], Iterable[list[Chunk]]]


@dataclass
class Snapshot:
    revision: str = ""  # the Hub commit, or a digest of the content looked at
    splits: list[RowRange] = field(default_factory=list)  # training rows, then those held out
    has_more: bool = False  # training rows may exist beyond those asked for
    # The files looked at, with what was detected about each.
    choices: dict[DataFile, dict[str, str]] = field(default_factory=dict)
    rows_read: RowsRead = field(default_factory=RowsRead)

    @property
    def training(self) -> RowRange:
        """The rows that are not held out by position or file, numbered from 0."""
        parts = [rows for rows in self.splits if not rows.held_out]
        spans = tuple(span for rows in parts for span in rows.spans)
        return RowRange(0, sum(span.rows for span in spans), spans, parts[0].held_out)

    def first(self, count: int | None) -> list[RowRange]:
        """The first `count` rows of each split. None is all of them."""
        taken, parts = Counter[bool | None](), []
        for rows in self.splits:
            stop = rows.start + count - taken[rows.held_out] if count else rows.stop
            parts.append(part := rows.range(0, stop))
            taken[rows.held_out] += part.stop - part.start
        return parts


def take_snapshot(source: Source, extract: Extract, *, rows: int | None = None) -> Snapshot:
    """Pin the first `rows` rows of each split (None: all). Files past them are not opened."""
    snapshot, totals = Snapshot(), dict[bool, int]()
    for files, (start, stop, held_out) in source.splits():
        wanted = min(stop, start + (rows or math.inf))
        spans, has_more = _find_spans(source, extract, files, wanted, snapshot)
        total = totals[bool(held_out)] = sum(span.rows for span in spans)
        found = RowRange(0, total, tuple(spans), held_out).range(start, int(min(wanted, total)))
        if found.spans:
            snapshot.splits.append(found)
        snapshot.has_more |= not held_out and wanted < stop and (has_more or total > wanted)
    for held_out, total in totals.items():
        if not any(bool(found.held_out) == held_out for found in snapshot.splits):
            raise _no_rows(source, snapshot, held_out, total)
    snapshot.revision = source.listing.commit or hash_values(
        part for split in snapshot.splits for span in split.spans for part in _content(span)
    )
    source.save_findings()
    return snapshot


def _no_rows(source: Source, snapshot: Snapshot, held_out: bool, total: int) -> TopkError:
    name, which = source.spec.shown_path, "validation" if held_out else "training"
    if total:
        return TopkError(
            f"The source {name} has {total:,} rows, and none of them is a {which} row.\n"
            "Change or remove its `rows` and `validation_rows`."
        )
    return TopkError(
        f"The source {name} has no {'validation rows' if held_out else 'rows'} "
        f"(read: {name_some(file.name for file in snapshot.choices)}). Name one with text."
    )


def _content(span: Span | PickedSpan) -> list[str]:
    assert not isinstance(span, PickedSpan)
    if isinstance(span, ChunkSpan):
        return [span.chunk.digest]
    return [group.digest for group in span.groups]


def _find_spans(
    source: Source, extract: Extract, files: Iterable[DataFile], wanted: float, snapshot: Snapshot
) -> tuple[list[Span], bool]:
    """Also whether rows may be left."""
    spec, spans, complete = source.spec, list[Span](), True
    is_filtered = bool(chunks.reasons(spec) or filters.columns_needed(spec))
    is_joined = len(spec.text_columns) > 1

    def is_in_place(file: DataFile) -> bool:
        return formats.is_plain_parquet(file.name, spec) and not (is_filtered or is_joined)

    extracted: dict[DataFile, list[Chunk]] = {}
    upcoming, ahead, most_rows = iter(files), deque[DataFile](), math.inf
    first_id = 0
    while file := ahead.popleft() if ahead else next(upcoming, None):
        if wanted <= 0:
            return spans, True
        if not is_in_place(file) and file not in extracted:
            # The files that will be needed, going by those so far, are extracted side by side.
            more = (
                None if wanted == math.inf else int(min(wanted // most_rows, len(snapshot.choices)))
            )
            ahead += islice(upcoming, more and more - 1)
            group = [each for each in (file, *ahead) if not is_in_place(each)]
            tasks = [replace(source.extraction(each), rows=wanted) for each in group]
            extracted = dict(zip(group, extract(tasks), strict=True))
        if is_in_place(file):
            span, complete = _scan(source, file, wanted)
            found, choices = list[Span]([span]), {} if spec.column else {"column": span.column}
        else:
            mine = extracted[file]
            found, choices = [ChunkSpan(chunk, 0, chunk.rows) for chunk in mine], _choices(mine)
            complete = mine[-1].is_last
        snapshot.choices[file] = source.choices | choices
        source.columns_taken.add(file, spec, choices)
        spans += found
        rows = sum(span.rows for span in found)
        snapshot.rows_read.add(file, first_id=first_id, first_row=0, rows=int(min(rows, wanted)))
        first_id, wanted = first_id + rows, wanted - rows
        most_rows = max(rows, 1 if most_rows == math.inf else most_rows)
    return spans, not complete


def _choices(mine: list[Chunk]) -> dict[str, str]:
    return {key: value for chunk in mine for key, value in chunk.choices.items()}


def _scan(source: Source, file: DataFile, wanted: float) -> tuple[ParquetSpan, bool]:
    def read() -> tuple[str, FirstGroups]:
        column = parquet.text_column(file, source.spec, wanted)
        return column, parquet.scan(file, column, None if wanted == math.inf else int(wanted))

    column, (listed, complete) = source.findings.of(file, f"groups of {wanted} rows", read)
    groups = tuple(RowGroup(*group) for group in listed)
    found = sum(group.rows for group in groups)
    reach = 1 if complete else (groups[-1].offset + groups[-1].size) / file.size
    share = reach * min(wanted / max(found, 1), 1)
    limit = source.spec.max_document_bytes
    return ParquetSpan(file, column, limit, share, groups, 0, found), complete
