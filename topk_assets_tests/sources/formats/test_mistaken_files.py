"""Files that are not what their name says, or not laid out as a row a story."""

import json

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets_tests.sources.corpora import read_all, write
from topk_assets_tests.sources.files import NAMES, STORIES, encode, texts

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'7' * 64}\nsize 901\n".encode()
PARTS = [
    {"title": "Owl", "first": "An owl woke.", "second": "It was dark."},
    {"title": "Fox", "first": "", "second": "A fox hid."},
    {"title": "Elk", "first": "An elk ate.", "second": None},
    {"title": "None", "first": None, "second": None},
]


@pytest.mark.parametrize("name", [*NAMES, "a.md", "a.jsonl.gz"])
def test_a_git_lfs_pointer(tmp_path, name):
    with pytest.raises(TopkError, match=rf"(?s){name} is a Git LFS pointer.*`git lfs pull`"):
        read_all(write(tmp_path / name, POINTER))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("records", [STORIES, [{"text": story} for story in STORIES]])
def test_csv_named_as_text(delimiter, records):
    content = encode("a.csv", records, delimiter=delimiter)
    with pytest.raises(TopkError, match=r"(?s)a\.txt .*`format: csv`\."):
        texts("a.txt", content)
    assert texts("a.txt", content, format="csv") == STORIES


def test_quoted_stories_named_as_text():
    content = '"An owl woke.\n\nIt said, ""Who?"""\n"A fox hid, and slept."\n'
    with pytest.raises(TopkError, match=r"`format: csv`.*`header_line: 0`"):
        texts("a.txt", content)
    stories = ['An owl woke.\n\nIt said, "Who?"', "A fox hid, and slept."]
    assert texts("a.txt", content, format="csv", header_line=0) == stories
    assert len(texts("a.txt", content, format="text")) == 2


@pytest.mark.parametrize(
    "lines",
    [['"Who?"', '"Me."'], ["Story", "An owl woke."], ['"Who," it said.', '"Me."'], ["Well,well"]],
)
def test_text_that_only_resembles_csv(lines):
    assert texts("a.txt", "\n".join(lines)) == lines


@pytest.mark.parametrize("column", ["text", "prose"])
@pytest.mark.parametrize("index", [["0", "1"], ["17", "4"]])
def test_pandas_default_json(column, index):
    by_columns = {"id": dict.fromkeys(index, 1), column: dict.fromkeys(index, "An owl woke.")}
    with pytest.raises(TopkError, match=r'(?s)a\.json.*orient="records"'):
        texts("a.json", json.dumps(by_columns), skip_bad_rows=True)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "a.txt"])
def test_a_story_over_several_columns(tmp_path, name, any_block_size):
    path = write(tmp_path / name, encode(name, PARTS * 3))
    with pytest.raises(TopkError, match=r"`column: \[first, second\]`"):
        read_all(path)
    joined = ["An owl woke. It was dark.", "A fox hid.", "An elk ate.", None]
    assert read_all(path, column=["first", "Second"]) == joined * 3
    with pytest.raises(TopkError, match="no column 'third'"):
        read_all(path, column=["first", "third"])


@pytest.mark.parametrize("column", [3, "", [], ["first", 2]])
def test_a_column_that_is_no_name(column):
    with pytest.raises(TopkError, match="column: expected a name or a list of names"):
        ReadingSpec.from_settings({"column": column}, origin="the source")


def test_markdown_is_a_story_a_file(tmp_path):
    stories = ["# Owl\n\nAn *owl* woke.\n\nIt was dark.", "---\nby: me\n---\nA fox hid."]
    write(tmp_path / "a.md", stories[0].encode())
    write(tmp_path / "b.MARKDOWN", stories[1].encode())
    for name in ("README.md", "LICENSE.markdown", "README.de.md"):
        write(tmp_path / name, b"About these.")
    assert read_all(tmp_path) == read_all(tmp_path / "*") == stories
    assert read_all(tmp_path / "a.md") == stories[:1]
    assert len(read_all(tmp_path / "a.md", separator="blank_lines")) == 3


def test_markdown_stories_beside_other_data(tmp_path):
    write(tmp_path / "a.jsonl", ["An owl woke."])
    for name in ("fox.md", "README.md", "notes.md", "HOW_TO_USE.md"):
        write(tmp_path / name, name.encode())
    assert read_all(tmp_path) == read_all(tmp_path / "*") == ["An owl woke.", "fox.md"]
    assert read_all(tmp_path, format="jsonl") == ["An owl woke."]


def test_markdown_named_after_other_data_is_notes(tmp_path):
    write(tmp_path / "a.jsonl", ["An owl woke."])
    write(tmp_path / "a.md", b"How it was made.")
    assert read_all(tmp_path) == read_all(tmp_path / "*") == ["An owl woke."]
    assert read_all(tmp_path, format="markdown") == ["How it was made."]
