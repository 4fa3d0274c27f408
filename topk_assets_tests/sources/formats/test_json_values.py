import json

import pytest

from benchmarks.fuzz.source_files import STORIES, encode, texts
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


def test_more_than_a_window():
    stories = ["é" * 1_500_000, "short"] * 2
    assert texts("a.json", json.dumps({"rows": stories})) == stories
    assert texts("a.json", encode("a.jsonl", stories)) == stories


@pytest.mark.parametrize("value", [RECORDS, {"rows": STORIES}])
def test_every_truncation_is_an_error(value):
    content = json.dumps(value, indent=1)
    for keep in range(1, len(content)):
        with pytest.raises(TopkError, match=rf"line {content.count(chr(10), 0, keep) + 1}: "):
            texts("a.json", content[:keep], skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('["a",\n"b"\n"c"]', "line 3: not valid JSON"),
        ('["a"]\n["b"]', "line 2: more follows the array"),
        ('{"train": ["a"],\n"test": ["b"]}', "line 2: .*several arrays, 'train' and 'test'"),
        ('[{"text": "a"},\n7]', "line 2, item 2: 7 is not an object"),
        ('["a", "\\ud83d"]', "line 1, item 2: .*surrogate"),
        ('[{"text": "a", "text": "b"}]', "line 1, item 1: .*twice"),
        ('{"text": {"0": "a"}}', "holds an object, not text"),
        ("[" * 100_000, "line 1: not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(content, message, any_block_size):
    with pytest.raises(TopkError, match=message):
        texts("a.json", content)
