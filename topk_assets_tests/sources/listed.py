"""Ways to look at what a source lists, and at what its filters keep."""

from collections import Counter
from urllib.parse import unquote

from topk_assets.recipe import SourceSpec
from topk_assets.sources.filters import PASSED, apply_filters, columns_needed, reasons
from topk_assets.sources.formats import read_rows
from topk_assets.sources.listing import list_files


def source(path=None, **keys):
    return SourceSpec.from_settings({"path": str(path), **keys} if path else keys, origin="It")


def listing(path=None, **keys):
    return list_files(source(path, **keys))


def names(path=None, **keys):
    return [file.name for file in listing(path, **keys).files]


def sift(spec, files):
    """The texts that are kept, and how many were dropped for each reason."""
    kept, dropped = [], Counter()
    for file in files:
        for rows in read_rows(file, spec, extra=columns_needed(spec)):
            texts, failed = apply_filters(spec, file, rows)
            kept += texts.filter(failed == PASSED).to_pylist()
            dropped.update(reasons(spec)[index] for index in failed if index != PASSED)
    return kept, dropped


def read(path=None, **keys):
    spec = source(path, **keys)
    return sift(spec, list_files(spec).files)[0]


def folders_listed(hub):
    return ["/".join(unquote(entry.path).split("/")[7:]) for entry in hub.requests("/tree/")]
