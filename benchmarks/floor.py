"""The least that any build must do: decode, hash and scan the source once, without Dagster."""

import sys
from contextlib import closing
from pathlib import Path

from topk_assets.engine.scan import Scanner
from topk_assets.engine.story_files import in_validation
from topk_assets.engine.workers import Processes
from topk_assets.recipe import SourceSpec
from topk_assets.sources.rows import RowRange
from topk_assets.sources.source import Source, take_snapshot
from topk_assets.vocabulary.careful.rewrite import CarefulRules


def read_once(rows: RowRange) -> None:
    scanner = Scanner(CarefulRules.character_classes())
    for batch in rows.read(4096):
        in_validation(batch["text"], 0.005)
        scanner.scan(batch["text"])


if __name__ == "__main__":
    snapshot = take_snapshot(Source(SourceSpec(path=sys.argv[1]), Path()), list)
    ranges = snapshot.splits[0].divide(100_000)
    with closing(Processes(int(sys.argv[2]))) as workers:
        list(workers.map(read_once, ranges))
