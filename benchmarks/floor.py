"""The least that any build must do: decode, hash and scan the source once, without Dagster."""

import sys
from contextlib import closing

from topk_assets.recipe import SourceSpec
from topk_assets.sources import RowRange, take_snapshot
from topk_assets.text.scan import Scanner
from topk_assets.text.split import in_validation
from topk_assets.vocabulary.careful import CarefulRules
from topk_assets.workers.local import Processes


def read_once(rows: RowRange) -> None:
    scanner = Scanner(CarefulRules.character_classes())
    for texts in rows.read(4096):
        in_validation(texts, 0.005)
        scanner.scan(texts)


if __name__ == "__main__":
    snapshot = take_snapshot(SourceSpec(path=sys.argv[1]), rows=None)
    ranges = [snapshot.range(start, start + 100_000) for start in range(0, snapshot.rows, 100_000)]
    with closing(Processes(int(sys.argv[2]))) as workers:
        list(workers.map(read_once, ranges))
