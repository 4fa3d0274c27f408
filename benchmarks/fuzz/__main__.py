"""python -m benchmarks.fuzz [--rounds 1000] [--seed 0] [--target ...]

Linux only. Exits with 1 if any input got neither a result nor a TopkError that names its file.
"""

import argparse
import logging
import os
import sys
from collections import Counter

import numpy as np

from benchmarks.fuzz import caches, outputs, settings, sources, stored
from benchmarks.fuzz.capped import Target, outcomes
from topk_assets.languages.ids import read_ids
from topk_assets.stories import api
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets_tests.sources.files import NAMES

TARGETS = {
    **{name.partition(".")[2]: Target(name, sources.data_file) for name in NAMES},
    "cache_chunk": Target("chunks", sources.cache_chunk),
    "dataset_card": Target("dataset", sources.dataset_card),
    "id_file": Target("a.train", sources.id_file),
    "recipe": Target("topk.yaml", settings.recipe),
    "lexicon": Target("lexicon.json", settings.lexicon),
    "word_list": Target("words.txt", settings.word_list),
    "pickle": Target("tokenizer.pkl", settings.pickled_tokenizer),
    "manifest": Target("built", outputs.manifest),
    "blocks_meta": Target("blocks8", outputs.blocks_meta),
    "loader_state": Target("blocks8", outputs.loader_state),
    "markup": Target("a.md", sources.markup),
    "substitute_table": Target("table.csv", settings.substitute_table),
    "zorro": Target("pairs.txt", settings.zorro),
    "blimp": Target("pairs.jsonl", settings.blimp),
    "stream_state": Target("a.jsonl", outputs.stream_state),
    "shared_stream_state": Target("a.jsonl", outputs.shared_stream_state),
    "stats": Target("stats.json", stored.stats),
    "source_files": Target("source_files.json", stored.source_files),
    "dropped": Target("00000.jsonl", stored.dropped),
    "own_card": Target("README.md", stored.own_card),
    "recipe_note": Target("built", stored.recipe_note),
    "study": Target("study.json", stored.study),
    "training_record": Target("training.json", stored.training_record),
    "tokenizer_config": Target("tokenizer", stored.tokenizer_config),
    "saved_config": Target("config.json", stored.saved_config),
    "block_shard": Target("blocks32", stored.block_shard),
    "mirror_ledger": Target("mirror", stored.mirror_ledger),
    "hub_record": Target("a-repo", stored.hub_record),
    "findings": Target("findings", caches.findings),
    "cached_answer": Target("topk_assets", caches.cached_answer),
    "decoded_blocks": Target("cache", caches.decoded_blocks),
    "cache_receipt": Target("cache", caches.cache_receipt),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", nargs="+", choices=TARGETS, default=[*TARGETS])
    options = parser.parse_args()
    logging.getLogger("topk_assets").setLevel(logging.ERROR)
    _compile_kernels()
    print("| Target | Read | Refused | Failed | Slowest, ms of CPU | Peak MB |")
    print("|---" * 6 + "|")
    failures = sum(_fuzz(name, options.seed, options.rounds) for name in options.target)
    print(f"{sum(os.times()[:4]):.0f} s of CPU")
    sys.exit(failures > 0)


def _compile_kernels() -> None:
    """On first use that takes longer than an input is allowed."""
    with open(os.devnull, "rb") as empty:
        list(read_ids(empty, "", vocab_size=1, dtype=np.dtype(np.uint16)))
    empty = Lexicon(name="", lemmas=(), forms=frozenset(), names=frozenset())
    api.rewrite("An *owl*.", empty, substitute="broader", substitute_names=True)


def _fuzz(name: str, seed: int, rounds: int) -> int:
    found = list(outcomes(TARGETS[name], [f"{seed} {name} {n}" for n in range(rounds)]))
    for number, outcome in enumerate(found):
        if outcome.kind == "failed":
            print(f"FAILED: {name} round {number}: {outcome.detail!a:.2000}", file=sys.stderr)
    counts = Counter(outcome.kind for outcome in found)
    slowest, peak = max(o.cpu_seconds for o in found), max(o.peak_mb for o in found)
    figures = counts["read"], counts["refused"], counts["failed"], slowest * 1000, peak
    print(f"| {name} |", *(f"{figure:,.0f} |" for figure in figures))
    return counts["failed"]


if __name__ == "__main__":
    main()
