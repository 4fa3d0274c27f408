"""However a file of minimal pairs is saved or damaged, it is read rightly or refused by name."""

import json
from contextlib import nullcontext
from unicodedata import normalize

from hypothesis import assume, given
from hypothesis import strategies as st

from topk_assets.models.pair_files import read_pairs
from topk_assets.models.pairs import Pair, fit_pairs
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


PAIRS = [
    Pair("verbs", "Zoë can't see Tom.", "Zoë can't sees Tom."),
    Pair("verbs", '"He ran," I said.', '"He run," I said.'),
    Pair("verbs", "They saw an owl.", "They saw a owl."),
]


@st.composite
def saved(draw):
    """A name, its content, and whether it may be refused."""
    kind = draw(st.sampled_from(["txt", "TXT", "jsonl", "json"]))
    gap, typed = st.sampled_from(["", " ", "\t", "\xa0"]), draw(st.sampled_from(["'", "’"]))
    form, cased = draw(st.sampled_from(["NFC", "NFD"])), draw(st.sampled_from([str, str.upper]))

    def as_typed(sentence):
        return draw(gap) + normalize(form, sentence.replace("'", typed)) + draw(gap)

    rows = [
        {cased("sentence_bad"): as_typed(bad), cased("sentence_good"): as_typed(good)}
        for _, good, bad in PAIRS
    ]
    lines = [sentence for row in rows for sentence in row.values()]
    if kind == "jsonl":
        lines = [json.dumps(row, ensure_ascii=draw(st.booleans())) for row in rows]
    elif kind == "json":
        lines = json.dumps(rows, indent=draw(st.sampled_from([None, 2]))).splitlines()
    title = draw(st.sampled_from([[], [], [], ["Zoë's verbs"], ["# Verbs", "# bad, then good"]]))
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = "".join(draw(st.sampled_from(["", end, f" {end}"])) + n + end for n in title + lines)
    text = text.removesuffix(draw(st.sampled_from(["", end])))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252", "utf-16-le"]))
    assume(encoding != "cp1252" or form == "NFC")
    return f"verbs.{kind}", text.encode(encoding), title or encoding in ("cp1252", "utf-16-le")


@given(file=saved())
def test_a_file_as_people_save_it_gives_the_same_pairs(tmp_path, file):
    name, content, may_be_refused = file
    (tmp_path / name).write_bytes(content)
    with read_or_refused(name) if may_be_refused else nullcontext():
        assert [*fit_pairs(read_pairs(tmp_path / name, "bad-first"), None)] == PAIRS
