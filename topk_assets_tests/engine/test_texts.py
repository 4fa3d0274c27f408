import hashlib
import re

import ftfy
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.scan import JOINER, LEAD, LETTER, SINGLE, SKIP, Scanner, classify
from topk_assets.engine.story_files import in_validation
from topk_assets.engine.texts import as_texts, count_words, repair, strip
from topk_assets_tests.strategies import texts

typographic = st.text("ab Z.\n\t'“”‘’–—…<;#")
batches = st.lists(texts | typographic, max_size=8)


def tokens_of(scanner, batch):
    scan = scanner.scan(as_texts(["skipped", *batch])[1:])
    rows = np.split(scan.ids, scan.bounds)[1:-1]
    return [scanner.tokens().take(row[:-1]).to_pylist() for row in rows]


@settings(max_examples=300)
@given(batches)
def test_columns_agree_with_python(batch):
    column = as_texts(batch)
    assert repair(column).to_pylist() == [ftfy.fix_text(text) for text in batch]
    assert strip(column).to_pylist() == [text.strip() for text in batch]
    assert count_words(column).tolist() == [len(text.split()) for text in batch]
    hashes = [int(hashlib.md5(text.encode()).hexdigest()[:8], 16) for text in batch]
    assert in_validation(column, 0.5).tolist() == [each % 10**6 < 500_000 for each in hashes]


def test_a_null_is_repaired_into_the_empty_text():
    assert repair(as_texts([None, "a"])).to_pylist() == ["", "a"]


WORDS = classify(SINGLE, (LETTER, "abcdgoé😀"), (JOINER, "'’"), (SKIP, " \xa0"))
CHUNKS = classify(LETTER, (LEAD, " \n\xa0"))


@given(batches)
def test_the_scan_cuts_as_a_pattern_would(batch):
    word = r"[abcdgoé😀]+(?:['’][abcdgoé😀]+)*|[^ \xa0]"
    assert tokens_of(Scanner(WORDS), batch) == [re.findall(word, text) for text in batch]
    chunk = r"[ \n\xa0]*[^ \n\xa0]+|[ \n\xa0]+"
    assert tokens_of(Scanner(CHUNKS), batch) == [re.findall(chunk, text) for text in batch]


def test_the_table_grows_without_confusing_tokens():
    words = [f"{n:0{n % 23}d}" for n in range(40_000)] + ["x" * 200_000, "\0", "\0\0", "a\0"]
    scanner = Scanner(classify(LETTER, (SKIP, " ")))
    assert tokens_of(scanner, [" ".join(words), " ".join(words[::-1])]) == [words, words[::-1]]
    assert scanner.tokens(1).to_pylist() == words


def test_a_text_over_its_budget_is_abandoned():
    scanner = Scanner(WORDS)
    scanner.scan(as_texts(["dog"]))
    costs = np.array([0, 1], np.uint8)
    scan = scanner.scan(as_texts(["dog dog", "dog dog dog", "", "cod"]), costs, np.full(4, 2))
    assert scan.abandoned.tolist() == [False, True, False, False]


@given(st.lists(texts, min_size=1, max_size=3), st.integers(0, 8))
def test_a_long_text_is_cut_as_its_parts_are(parts, indent):
    long = " " * indent + " ".join(parts * 40)
    [tokens] = tokens_of(Scanner(WORDS), [long])
    assert tokens == [token for each in tokens_of(Scanner(WORDS), parts) for token in each] * 40
