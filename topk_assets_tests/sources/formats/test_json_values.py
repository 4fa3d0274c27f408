import json

import pytest

from benchmarks.fuzz.source_files import STORIES, batches, column, encode, texts
from topk_assets.errors import TopkError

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


def test_more_than_a_window():
    stories = ["é" * 1_500_000, "short"] * 2
    assert texts("a.json", json.dumps({"rows": stories})) == stories
    assert texts("a.json", encode("a.jsonl", stories)) == stories


@pytest.mark.parametrize("value", [RECORDS, {"rows": STORIES}])
def test_every_truncation_is_an_error(value):
    content = json.dumps(value, indent=1)
    for keep in range(1, len(content)):
        with pytest.raises(TopkError, match=r"a\.json, line \d+ or later: not valid JSON"):
            texts("a.json", content[:keep], skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('["a",\n"b"\n"c"]', '(?s)not valid JSON.*"b" "c"'),
        ('["a"]\n["b"]', "not valid JSON .*trailing"),
        ('{"train": ["a"],\n"test": ["b"]}', "several arrays, 'train' and 'test'"),
        ('[{"text": "a"},\n7]', "item 2: 7 is not an object"),
        ('["a", "\\ud83d"]', "ud83d is half of a surrogate pair"),
        ('{"text": {"0": "a"}}', "holds an object, not text"),
        ('{"n": ' + "9" * 5000 + "}", "a number is too long"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(content, message, any_block_size):
    with pytest.raises(TopkError, match=message):
        texts("a.json", content)


@pytest.mark.parametrize("item", ['"%s"', '{"text": "%s", "more": {}}'])
def test_a_batch_ends_with_the_item_that_reaches_a_mebibyte_of_characters(item):
    """As in release 1, whose streams resume only if it does. With its comma, an item has 1,024."""
    item %= "é" * (1023 - len(item % ""))
    found = batches("a.json", f"[{','.join([item] * 2500)}]")
    assert [len(batch.texts) for batch in found] == [1024, 1024, 452]
