"""Shows that the time to rewrite one document is linear in its length.

    python -m benchmarks.long_documents TEXT_FILE LEXICON_JSON

The text is repeated as often as needed. The baseline is the shortest document of the same run.
"""

import argparse
import re
import timeit
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from topk_assets.engine.texts import as_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import RULE_SETS, Rewriter

_LENGTHS = (10_000, 100_000, 1_000_000)


def seconds_a_word(rewriter: Rewriter, words: Sequence[str], length: int) -> float:
    """The best of four runs, the first of which also judges each distinct word."""
    document = as_texts(["".join(islice(cycle(words), length)).strip()])
    rewrite = partial(rewriter.rewrite, document, keep_dropped=True)
    return min(timeit.repeat(rewrite, number=1, repeat=4)) / length


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the rewrite of one long document.")
    parser.add_argument("text", type=Path, metavar="TEXT_FILE")
    parser.add_argument("lexicon", type=Path, metavar="LEXICON_JSON")
    options = parser.parse_args()
    words = re.findall(r"\S+\s*", options.text.read_text("utf-8") + "\n")
    if not words:
        parser.error(f"{options.text} has no words")
    lexicon = Lexicon.read(options.lexicon)
    print(f"{'rules':<10}{'words':>10}{'ns a word':>12}{'ratio':>8}")
    for rules in RULE_SETS:
        spec = VocabularySpec.from_settings({"rules": rules, "max_unk": None}, origin="benchmark")
        rewriter = Rewriter(lexicon, spec)
        times = [seconds_a_word(rewriter, words, length) for length in _LENGTHS]
        for length, time in zip(_LENGTHS, times, strict=True):
            print(f"{rules:<10}{length:>10,}{time * 1e9:>12,.0f}{time / times[0]:>8.2f}")


if __name__ == "__main__":
    main()
