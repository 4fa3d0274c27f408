"""Sources: files anywhere, pinned once, and read as ranges of rows."""

from topk_assets.sources.ranges import RowRange
from topk_assets.sources.snapshot import Snapshot, take_snapshot
from topk_assets.sources.source import Source

__all__ = ["RowRange", "Snapshot", "Source", "take_snapshot"]
