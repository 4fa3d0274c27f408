"""What stopped a build from reading all of a source."""

import math
from collections.abc import Iterator

from topk_assets.graph import Facts
from topk_assets.recipe import SourceSpec
from topk_assets.sources import Source


def bounds_on_reading(source: Source, facts: Facts, limit: int | None) -> Iterator[str]:
    """A sentence for each bound, unless the source is known to end before it.

    `facts` are those of all the source's stories.
    """
    spec, files, stops = source.spec, source.listing.files, list[str]()
    by_split = facts["read_train"], facts["read_validation"]
    if limit and limit <= (max(by_split) if spec.has_own_validation else facts["read"]):
        each = " for each split" if spec.has_own_validation else ""
        stops.append(f"Reading stopped at the limit of {limit:,} rows{each}.")
    if facts.get("wanted_tokens") and not facts["short_by_tokens"]:
        stops.append(f"Reading stopped at the quota of {facts['wanted_tokens']:,} tokens.")
    if capped := facts.get("files_capped"):
        stops.append(f"per_shard_cap_tokens cut {capped:,} file(s) short.")
    yield from stops

    (start, stop), *others = spans = _spans(spec)
    rows_read = facts["read_train" if spec.validation_split else "read"]
    ended_first = stop == math.inf or (rows_read < stop and not stops)
    if start or others or not ended_first:
        keys = (
            "keys rows and validation_rows select" if spec.validation_rows else "key rows selects"
        )
        ends = (f"{a:,} " + ("onward" if b == math.inf else f"to {b - 1:,}") for a, b in spans)
        yield f"The {keys} only rows {' and '.join(ends)}, counted from 0."
    # A lazy listing costs a request for each folder, so it is not counted.
    if spec.max_shards and not (isinstance(files, list) and len(files) < spec.max_shards):
        yield f"max_shards allows only the first {spec.max_shards:,} file(s)."


def _spans(spec: SourceSpec) -> list[tuple[int, float]]:
    """The rows that are asked for, with those that touch joined.

    >>> _spans(SourceSpec(path="a", rows=(0, 5), validation_rows=(5, 8)))
    [(0, 8)]
    """
    spans = list[tuple[int, float]]()
    for start, stop in sorted(window[:2] for window in spec.windows):
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    return spans
