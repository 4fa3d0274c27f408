"""Whatever is wrong with a file of minimal pairs, it is read or refused by name."""

import json

from hypothesis import given
from hypothesis import strategies as st

from topk_assets.models.pair_files import read_pairs
from topk_assets.models.pairs import fit_pairs
from topk_assets_tests.mutations import damaged, distorted, read_or_refused

ZORRO = b"He saw a owl .\nHe saw an owl .\nZed see Tom.\nZed saw Tom.\n" * 2
BLIMP = [
    {"sentence_good": "Zed saw Tom.", "sentence_bad": "Zed see Tom.", "pairID": n} for n in (0, 1)
]


def as_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


@given(content=st.one_of(damaged(ZORRO), damaged(as_lines(BLIMP)), distorted(BLIMP).map(as_lines)))
def test_a_file_of_pairs(tmp_path, content):
    path = tmp_path / "agreement.txt"
    path.write_bytes(content)
    with read_or_refused(path.name):
        for pair in fit_pairs(read_pairs(path, "bad-first"), None):
            assert pair.good.encode() != pair.bad.encode()  # a tokenizer takes only what encodes
