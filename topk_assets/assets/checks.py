"""Asset checks. Each reports on figures that its stage measured from the files it wrote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

Facts = Mapping[str, Any]


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    figures: tuple[str, ...]
    passes: Callable[[Facts], bool]
    blocks: bool = True  # a failure means corrupt data, and ends the run

    def complaint(self, facts: Facts) -> str:
        figures = ", ".join(f"{name}: {facts[name]}" for name in self.figures)
        return f"The check {self.name} failed ({figures})."

    def result(self, asset: dg.AssetKey, facts: Facts) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            asset_key=asset,
            check_name=self.name,
            passed=self.passes(facts),
            severity=dg.AssetCheckSeverity.ERROR if self.blocks else dg.AssetCheckSeverity.WARN,
            metadata={name: facts[name] for name in self.figures},
        )


INSIDE_VOCABULARY = Check(
    "inside_vocabulary",
    "The first row group of each stored file, read back, holds nothing outside the lexicon.",
    ("checked", "outside_vocabulary"),
    lambda facts: facts["outside_vocabulary"] == 0,
)
ROUND_TRIPS = Check(
    "round_trips",
    "Up to 2,000 held-out stories decode to exactly the text that was encoded.",
    ("roundtrip_exact", "measured_on"),
    lambda facts: len(set(facts["roundtrip_exact"].split("/"))) == 1,
    blocks=False,  # a given tokenizer may normalize on purpose
)
EQUAL_SHARDS = Check(
    "equal_shards",
    "Every train shard holds the same number of blocks.",
    ("smallest_shard", "largest_shard"),
    lambda facts: facts["smallest_shard"] == facts["largest_shard"],
)
IDS_IN_RANGE = Check(
    "ids_in_range",
    "Every id is below the tokenizer's vocabulary size.",
    ("highest_id", "vocab_size"),
    lambda facts: facts["highest_id"] < facts["vocab_size"],
)
SPLITS_DISJOINT = Check(
    "splits_disjoint",
    "No rewritten text is in both train and validation.",
    ("shared_texts", "validation_stories"),
    lambda facts: facts["shared_texts"] == 0,
    blocks=False,
)
SAME_SENTENCES = Check(
    "same_sentences",
    "The languages of a family have, sentence by sentence, the same length and sum of ids.",
    ("families", "sentence_sets"),
    lambda facts: facts["families"] == facts["sentence_sets"],
    blocks=False,  # files of ids may differ
)
