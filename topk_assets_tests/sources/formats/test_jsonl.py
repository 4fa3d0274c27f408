import pytest

from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.files import bad_rows, batches, column, encode, texts

pytestmark = pytest.mark.usefixtures("any_block_size")

GOOD = '{"text": "fine’"}\n'.encode()
BOM = b"\xef\xbb\xbf"
BAD_LINES = {
    b'{"text": "cut sho': "not valid JSON",
    b'{"text": "a"} {"text": "b"}': "not valid JSON",
    b'{"text": "a"} null': "not valid JSON",
    b'{"text": "a"},': "not valid JSON",
    b'{"text": "a"}\0{"text": "b"}': "not valid JSON",
    b"\0\0\0": "not valid JSON",
    b"null": "not an object",
    b'"a story"': "not an object",
    b'[{"text": "a"}]': "not an object",
    b'{"text": 12}': "holds 12, not text",
    b'{"text": ["a"]}': "not text",
    b'{"text": "caf\xe9"}': "0xE9.* not UTF-8",
    b'{"text": "\\ud83d"}': "surrogate",
    b'{"text": "\\udc00"}': "surrogate",
}


@pytest.mark.parametrize("name", ["A.NDJSON", "a.json"])
@pytest.mark.parametrize(
    "content",
    [
        b'{"text": "a"}\n{"text": "b"}',
        BOM + b'{"text": "a"}\r\n{"text": "b"}\r\n',
        BOM + b'\n\n  {"text": "a"}\t\n \r\n\r\n{"text": "b"}\n\n ',
        BOM + b'{"text": "a"}\n' + BOM + b'{"text": "b"}\n',
        b'{"id": 1, "text": "a", "x": NaN}\n{"text": "b", "id": {"text": [2]}}\n',
        b'[{"text": "a"}, {"text": "b"}]',
    ],
)
def test_as_people_save_it(name, content):
    assert texts(name, content) == ["a", "b"]


def test_text_stays_as_written():
    content = '{"text": "2024-01-02"}\n{"id": 0}\n{"text": null}\n{"text": "a\u2028b\\u0000"}\n'
    assert texts("a.jsonl", content) == ["2024-01-02", None, None, "a\u2028b\0"]


@pytest.mark.parametrize(("line", "cause"), BAD_LINES.items())
def test_a_bad_line_is_named_after_the_rows_before_it(line, cause):
    content = GOOD * 9 + b"\n" + line + b"\n" + GOOD
    seen = []
    with pytest.raises(TopkError, match=rf"(?s)a\.jsonl, line 11: .*{cause}.*`skip_bad_rows`"):
        for rows in batches("a.jsonl", content):
            seen += rows.texts.to_pylist()
    assert seen == ["fine’"] * 9
    assert texts("a.jsonl", content, skip_bad_rows=True) == [*seen, None, "fine’"]
    assert bad_rows("a.jsonl", content, skip_bad_rows=True) == [9]


def test_an_object_over_two_lines():
    with pytest.raises(TopkError, match="line 10: not valid JSON"):
        texts("a.jsonl", GOOD * 9 + b'{"text":\n"a"}\n')


def test_the_first_rows_may_lack_the_key(monkeypatch):
    monkeypatch.undo()  # the columns are those of the first block
    assert texts("a.jsonl", b'{"id": 0}\n' + GOOD) == [None, "fine’"]


def test_an_escaped_key():
    assert texts("a.jsonl", '{"r\\u00e9cit": "a"}\n{"récit": "b"}\n', column="récit") == ["a", "b"]


def test_a_filtered_column_may_start_empty_and_widen():
    scores = [None] * 9 + [1] * 9 + [2.5, 2**70]
    content = encode("a.jsonl", [{"text": "a", "score": s} for s in scores]) + GOOD
    assert column("a.jsonl", content, "score") == [*scores, None]
    with pytest.raises(TopkError, match="line 22: 'score' holds \"high\", but earlier rows"):
        column("a.jsonl", content + b'{"score": "high"}', "score")
