import pytest

from topk_assets.errors import TopkError
from topk_assets.sources import jsonl
from topk_assets_tests.sources.corpora import read_all, snapshot, texts_of, write

GOOD = b'{"text": "fine"}\n'
BOM = b"\xef\xbb\xbf"
BAD_LINES = {
    b'{"text": "cut sho': "not valid JSON",
    b'{"text": "a"} {"text": "b"}': "not valid JSON",
    b'{"text": "a"} null': "not valid JSON",
    b'{"text": "a"},': "not valid JSON",
    b'{"text": "a"}\0{"text": "b"}': "not valid JSON",
    b'{"text":\n"a"}': "not valid JSON",
    b'{"text": "a"}\r{"text": "b"}': "LF or CRLF",
    b"\0\0\0": "not valid JSON",
    b"null": "not an object",
    b'"a story"': "not an object",
    b'[{"text": "a"}]': "not an object",
    b'{"text": 12}': "holds 12, not text",
    b'{"text": ["a"]}': "not text",
    b'{"text": "caf\xe9"}': "0xE9.* not UTF-8",
    b'{"text": "\\ud83d"}': "surrogate",
    b'{"text": "\\udc00"}': "surrogate",
    b'{"text": "a", "text": "b"}': "twice",
}


@pytest.mark.parametrize(
    "content",
    [
        b'{"text": "a"}\n{"text": "b"}',
        BOM + b'{"text": "a"}\r\n{"text": "b"}\r\n',
        BOM + b'\n\n  {"text": "a"}\t\n \r\n\r\n{"text": "b"}\n\n ',
        BOM + b'{"text": "a"}\n' + BOM + b'{"text": "b"}\n',
        b'{"id": 1, "text": "a", "x": NaN}\n{"text": "b", "id": {"text": [2]}}\n',
    ],
)
@pytest.mark.parametrize("block", [1, 1 << 20])
def test_as_people_save_it(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", block)
    assert read_all(write(tmp_path / "A.NDJSON", content)) == ["a", "b"]


def test_text_stays_as_written(tmp_path):
    content = '{"id": 0}\n{"text": "2024-01-02"}\n{"text": null}\n{"text": "a\u2028b\\u0000"}\n'
    path = write(tmp_path / "a.jsonl", content.encode())
    assert read_all(path) == [None, "2024-01-02", None, "a\u2028b\0"]


@pytest.mark.parametrize(("line", "cause"), BAD_LINES.items())
@pytest.mark.parametrize("block", [64, 1 << 20])
def test_a_bad_line_is_named_only_if_it_is_read(tmp_path, monkeypatch, line, cause, block):
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", block)
    path = write(tmp_path / "a.jsonl", GOOD * 9 + b"\n" + line + b"\n" + GOOD)
    assert read_all(path, 9) == ["fine"] * 9
    for start, stop in [(0, 99), (9, 10)]:
        with pytest.raises(TopkError, match=rf"(?s)a\.jsonl, line 11: .*{cause}"):
            texts_of(snapshot(path).range(start, stop))


def test_a_wrong_column_lists_the_keys(tmp_path):
    with pytest.raises(TopkError, match=r"no column 'text'\. Its columns: 'id', 'story'"):
        snapshot(write(tmp_path / "a.jsonl", b'{"id": 1}\n{"story": "a"}\n'))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_encodings_are_refused(tmp_path, encoding):
    with pytest.raises(TopkError, match=f"looks like {encoding.upper()}"):
        snapshot(write(tmp_path / "a.jsonl", GOOD.decode().encode(encoding)))


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(TopkError, match="line 2: longer than 1 MiB"):
        snapshot(write(tmp_path / "a.jsonl", GOOD + b"x" * (3 << 20)))


def test_lines_too_long_for_arrow(tmp_path):
    texts = ["short", "long " * 500_000, None]
    assert read_all(write(tmp_path / "a.jsonl", texts)) == texts


def test_an_escaped_key(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"r\\u00e9cit": "a"}\n{"récit": "b"}\n'.encode())
    assert read_all(path, column="récit") == ["a", "b"]
