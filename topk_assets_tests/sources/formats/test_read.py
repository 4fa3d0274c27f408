"""What holds for every format."""

import tracemalloc

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets.sources import formats
from topk_assets_tests.sources.files import (
    NAMES,
    STORIES,
    TEXT_NAMES,
    bad_rows,
    batches,
    choices,
    column,
    compress,
    encode,
    texts,
)

TABLE_NAMES = [name for name in NAMES if name != "a.txt"]


@pytest.mark.parametrize("name", NAMES)
def test_every_format_gives_the_same_rows(name, any_block_size):
    content = encode(name, STORIES * 5)
    assert texts(name.upper(), content) == STORIES * 5
    assert texts("a.dat", content, format=formats.format_name(name)) == STORIES * 5
    for skip in (1, 7, 15, 20, 99):
        assert texts(name, content, skip=skip) == (STORIES * 5)[skip:]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed_in_several_parts(name, suffix):
    content = encode(name, STORIES)
    packed = compress(suffix, content[:50]) + compress(suffix, content[50:])
    assert texts(f"{name}.{suffix}", packed) == STORIES
    assert texts(name, packed) == texts(f"{name}.{suffix}", content) == STORIES
    for keep in (0, 1, 20, -30, -1):
        with pytest.raises(TopkError, match=rf"{name}\.{suffix}, .*cut short"):
            texts(f"{name}.{suffix}", packed[:keep])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"%PDF", "not in a format that can be read"),
        ("a.csv", b"PK\3\4 a spreadsheet", "is a zip file"),
        ("a.txt", encode("a.parquet", STORIES), "is a Parquet or Arrow file"),
        ("a.arrow", b"text\nOnce upon a time\n", "not Arrow"),
    ],
)
def test_another_kind_of_file(name, content, message):
    with pytest.raises(TopkError, match=message):
        texts(name, content)


def test_names():
    assert formats.format_name("childes.train") == "text"
    assert formats.format_name("a.gz") is None
    assert formats.looks_like_data("train.zip") and not formats.looks_like_data("train.py")
    assert formats.is_plain_parquet("a.bin", ReadingSpec(format="parquet"))
    assert not formats.is_plain_parquet("a.parquet.gz", ReadingSpec())


@pytest.mark.parametrize("name", TABLE_NAMES)
@pytest.mark.parametrize(
    ("others", "key"), [(["story"], " Text "), (["title"], "Story"), ([], "prose")]
)
def test_the_column_is_detected_and_reported(name, others, key):
    content = encode(name, [{"n": 1, **dict.fromkeys(others, "x"), key: s} for s in STORIES])
    assert texts(name, content) == STORIES
    assert choices(name, content)["column"] == key
    assert "column" not in choices(name, content, column=key)


@pytest.mark.parametrize("name", TABLE_NAMES)
@pytest.mark.parametrize(
    ("record", "wanted", "message"),
    [
        ({"ask": "a", "reply": "b"}, None, "several columns that could be .*'ask', 'reply'"),
        ({"story": "a", "body": "b", "x": "c"}, None, "could be the text: 'story', 'body'"),
        ({"id": "a7", "n": 2}, None, "no column of text. Its columns: 'id', 'n'"),
        ({"id": 1, "story": "a"}, "text", "no column 'text'. Its columns: 'id', 'story'"),
    ],
)
def test_an_unclear_column(name, record, wanted, message):
    with pytest.raises(TopkError, match=f"(?s){message}.*`column`"):
        texts(name, encode(name, [record] * 2), column=wanted)


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_extra_columns(name, any_block_size):
    values = {"score": [3, None, 2.5] * 9, "kind": ["en", "7", None] * 9, "ok": [True] * 27}
    records = [{"text": "a"} | {key: values[key][n] for key in values} for n in range(27)]
    content = encode(name, records)
    assert {key: column(name, content, key) for key in values} == values
    assert column(name, content, "score", skip=8) == values["score"][8:]
    assert column(name, content, "text") == ["a"] * 27
    with pytest.raises(TopkError, match=rf"{name} has no column 'rank'.*'text', 'score'"):
        column(name, content, "rank")


@pytest.mark.parametrize("name", [n for n in TABLE_NAMES if not n.endswith("sv")])
def test_a_field_of_a_struct(name, any_block_size):
    records = [{"text": "a", "meta": m, "a.b": 1} for m in [{"x": 0, "score": 2}, None] * 9]
    assert column(name, encode(name, records), "meta.score") == [2, None] * 9
    assert column(name, encode(name, records), "a.b") == [1] * 18


@pytest.mark.parametrize(
    ("name", "place"),
    list(
        zip(
            NAMES,
            ["line 3", "item 3", *["line 4"] * 2, "line 5", *["row 3"] * 3],
            strict=True,
        )
    ),
)
def test_a_document_over_the_limit(name, place, any_block_size):
    content = encode(name, ["a", "é" * 500, "é" * 500 + "!", "b"])
    assert texts(name, content, max_document_bytes=1001)[2] == "é" * 500 + "!"
    with pytest.raises(TopkError, match=f"(?s){name}, {place}: .*1,000 bytes.*max_document_bytes"):
        texts(name, content, max_document_bytes=1000)
    skipping = {"max_document_bytes": 1000, "skip_bad_rows": True}
    assert texts(name, content, **skipping) == ["a", "é" * 500, None, "b"]
    assert bad_rows(name, content, **skipping) == [2]
    assert texts(name, content, max_document_bytes=1000, skip=3) == ["b"]


@pytest.mark.parametrize("name", TEXT_NAMES)
@pytest.mark.parametrize("suffix", ["gz", "zst"])
@pytest.mark.parametrize("filler", [b"x", b"x" * 99 + b" \n"], ids=["one line", "many lines"])
def test_a_bomb_is_refused_in_bounded_memory(name, suffix, filler):
    if "json" in name:
        filler = filler.replace(b"\n", b"\\n")
    before, after = encode(name, ["a", "@,\t", "b"]).split(b"@")
    megabyte = compress(suffix, filler * ((1 << 20) // len(filler)))
    content = compress(suffix, before) + megabyte * 2000 + compress(suffix, after)
    tracemalloc.start()
    try:
        with pytest.raises(TopkError, match=r"line \d.*over the limit"):
            texts(f"{name}.{suffix}", content, max_document_bytes=1000)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
def test_reading_goes_on_after_a_record_too_long_to_hold(name):
    content = encode(name, ["a", "x" * (4 << 20), "b", "x" * (4 << 20)]).rstrip()
    options = {"max_document_bytes": 1000, "skip_bad_rows": True}
    assert texts(name, content, **options) == ["a", None, "b", None]
    assert bad_rows(name, content, **options) == [1, 3]


@pytest.mark.parametrize("name", TEXT_NAMES)
def test_stopping_early_leaves_later_damage_unread(name):
    content = compress("gz", encode(name, ["word " * 2000] * 600))[:-50]
    assert next(batches(f"{name}.gz", content)).texts[0].as_py().startswith("word word")
    with pytest.raises(TopkError, match=r"line \d{3,} or later: the gzip data"):
        texts(f"{name}.gz", content)


@pytest.mark.parametrize("name", TEXT_NAMES)
@pytest.mark.parametrize("content", [b"", b"\n \r\n", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_rows(name, content):
    assert texts(name, content) == []
