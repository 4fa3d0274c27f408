"""How many near copies are found, and how many unrelated stories are dropped.

    python -m benchmarks.near_copies STORIES

STORIES is a folder of Parquet files with unrelated stories, each of which gets an edited twin.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from topk_assets.engine.texts import as_texts
from topk_assets.stories.copies import Similar, sign


def twin_of(story: str, random: np.random.Generator, edits: int = 1) -> str:
    words = story.split(" ")
    for place in random.choice(len(words), edits, replace=False):
        words[place] = "indeed"
    return " ".join(words)


def accuracy(stories: list[str], scratch: Path) -> None:
    for edits in (1, 2, 3):
        random = np.random.default_rng(0)
        twins = sign(as_texts([twin_of(story, random, edits) for story in stories]))
        shares = []
        for threshold in (0.8, 0.6):
            index = Similar(scratch, threshold)
            unrelated = index.add_unless_near(sign(as_texts(stories))).sum()
            found = index.add_unless_near(twins).mean()
            shares.append(f"at {threshold}, {found:.2%} found and {unrelated} unrelated dropped")
        print(f"{len(stories):,} twins with {edits} word(s) changed: {'; '.join(shares)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stories", type=Path)
    stories = pq.read_table(parser.parse_args().stories, columns=["text"])["text"].to_pylist()
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(stories, Path(scratch))


if __name__ == "__main__":
    main()
