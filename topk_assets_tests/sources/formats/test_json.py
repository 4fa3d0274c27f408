import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.sources.formats import decoding
from topk_assets_tests.sources.files import STORIES, batches, column, encode, texts

RECORDS = [{"tags": ["x"], "text": story} for story in STORIES]


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(
    "value",
    [RECORDS, STORIES, {"version": {"of": [1]}, "rows": RECORDS, "n": 4}, {"text": STORIES}],
)
def test_shapes(value, indent, any_block_size):
    assert texts("a.json", json.dumps(value, indent=indent)) == STORIES


def test_objects_in_a_row(any_block_size):
    assert texts("a.json", "\n".join(json.dumps(r, indent=2) for r in RECORDS)) == STORIES
    assert texts("a.json", json.dumps(RECORDS[0])) == STORIES[:1]
    assert texts("a.json", "[ ]") == []


def test_what_python_writes():
    records = [{"score": float("nan"), "text": '🐈 \\ud83d "x": NaN,'}, {"score": 0.5, "text": "b"}]
    assert texts("a.json", json.dumps(records)) == [record["text"] for record in records]
    assert column("a.json", json.dumps(records), "score") == [None, 0.5]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_valid_json_is_neither_refused_nor_altered(name):
    stories = ["9" * 5000, "[" * 5000, ": NaN is no number.", 'He wrote \\": NaN']
    rows = [f'{{"n": {"9" * 5000}, "note": "\\ud83d", "text": {json.dumps(s)}}}' for s in stories]
    assert texts(name, "\n".join(rows) if name == "a.jsonl" else f"[{','.join(rows)}]") == stories
    assert texts(name, json.dumps(stories)) == stories


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(',:"\\[]{} é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(',"}'), inner),
    max_leaves=6,
)


@settings(max_examples=30)
@given(st.lists(st.tuples(VALUES, st.text(',:"\\[]{} \n🐈')), min_size=1), st.integers(1, 9))
def test_a_block_may_end_anywhere(rows, size):
    content = json.dumps({"n": 1, "rows": [{"x": x, "text": text} for x, text in rows]}, indent=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", size)
        assert texts("a.json", content, column="text") == [text for _, text in rows]


def test_an_array_that_comes_after_the_first_megabyte():
    content = json.dumps({"about": "Tales", "index": {"a": "x" * (2 << 20)}, "rows": STORIES})
    assert texts("a.json", content) == STORIES


def test_more_than_a_window():
    stories = ["é" * 1_500_000, "short"] * 2
    assert texts("a.json", json.dumps({"rows": stories})) == stories
    assert texts("a.json", encode("a.jsonl", stories)) == stories


@pytest.mark.parametrize("value", [RECORDS, {"rows": STORIES}])
def test_every_truncation_is_an_error(value):
    content = json.dumps(value, indent=1)
    for keep in range(1, len(content)):
        with pytest.raises(TopkError, match=r"a\.json, line \d+: not valid JSON"):
            texts("a.json", content[:keep], skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('["a",\n"b"\n"c"]', "line 3: not valid JSON"),
        ('["a"]\n["b"]', "not valid JSON .*trailing"),
        ('{"train": ["a"],\n"test": ["b"]}', "several arrays, 'train' and 'test'"),
        ('[{"text": "a"},\n7]', "item 2: 7 is not an object"),
        ('["a", "\\ud83d"]', "item 2: .*ud83d. is half of a surrogate pair"),
        ('{"text": {"0": "a"}}', "holds an object, not text"),
        (b'["a",\n"\xc3\xa9\xc3\xa9\xc3\xa9\xe9"]', "line 2: byte 0xE9 is not UTF-8"),
        ('{"rows": ["a"], 7: 1}', "Expecting a key"),
        ('["a",]', "Expecting value"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(content, message, any_block_size):
    with pytest.raises(TopkError, match=message):
        texts("a.json", content)


@pytest.mark.parametrize("item", ['"%s"', '{"text": "%s", "more": {}}', '{"text": "%s", "n":NaN}'])
def test_a_batch_ends_with_the_item_that_reaches_a_mebibyte_of_characters(item):
    """As in release 1, whose streams resume only if it does. With its comma, an item has 1,024."""
    item %= "é" * (1023 - len(item.replace("NaN", "null") % ""))
    found = batches("a.json", f"[{','.join([item] * 2500)}]")
    assert [len(batch.texts) for batch in found] == [1024, 1024, 452]
