"""Sources: local files or a Hub dataset, pinned once and then read as ranges of rows."""

from topk_assets.sources.snapshot import RowRange, Snapshot, take_snapshot

__all__ = ["RowRange", "Snapshot", "take_snapshot"]
