import pytest

from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.files import STORIES, choices, column, encode, texts

pytestmark = pytest.mark.usefixtures("any_block_size")


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("key", ["text", "prose"])
@pytest.mark.parametrize(
    "above", ["", "\n\n", "Stories\n", "Story~\n~\n", "Saved, at last, today\n\n"]
)
def test_delimiters_and_titles(delimiter, key, above):
    records = [{"n": n, key: story} for n, story in enumerate(STORIES * 3)]
    content = above.replace("~", delimiter).encode() + encode("a.csv", records, delimiter=delimiter)
    assert texts("a.csv", content) == STORIES * 3
    found = choices("a.csv", content)
    assert found.get("delimiter", ",") == delimiter
    assert found.get("header_line", "1") == str(above.count("\n") + 1)


@pytest.mark.parametrize(
    "content",
    [
        'id, text\n1, "a, b"\n2, c',
        "sep=;\nid;text\n1;a, b\n2;c",
        'My stories\n\ntext\n"a, b"\n""\nc\n',
        "text\na, b\nc\n",  # where the delimiter is a semicolon, Excel does not quote a comma
        ',text\n0,"a, b"\n,\n\n \n1,c\n',
        'text,\n"a, b",\nc\n',
        'id,text\n1,"a, b",,\nid,text\n2,c\n',
    ],
)
def test_as_people_save_it(content):
    assert texts("a.csv", content) == ["a, b", "c"]


def test_text_stays_as_written():
    assert texts("a.csv", "id,text\n1,NA\n2,\n3, 007 \n") == ["NA", None, " 007 "]


def test_commas_in_a_file_called_tsv():
    assert texts("a.tsv", encode("a.csv", STORIES)) == STORIES


def test_an_empty_story_column_is_not_passed_over():
    assert texts("a.csv", "author,story\nAnn,\n") == [None]


def test_tsv_without_quoting():
    stories = ["plain"] * 20 + ['"Hi," she said, "hi."', '"Never closed', 'It said "no"']
    content = "id\ttext\n" + "".join(f"1\t{story}\n" for story in stories)
    assert texts("a.tsv", content) == stories
    assert choices("a.tsv", content) == {"quoted": "false"}
    assert texts("a.tsv", 'text\n"Hi"\n', quoted=False) == ['"Hi"']


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,a,b,c", "header has 3 fields, but this row has 4"),
        ("3,a", "header has 3 fields, but this row has 2"),
        ('3,"Hi" she said,x', "text follows the closing quote"),
        ("3,a\0,x", "zero byte"),
    ],
)
def test_a_bad_row(row, cause):
    content = f'id,text,kind\n1,"a\nb",x\n\n{row}\n4,c,x\n'
    with pytest.raises(TopkError, match=rf"a\.csv, line 5: .*{cause}"):
        texts("a.csv", content)
    assert texts("a.csv", content, skip_bad_rows=True) == ["a\nb", None, "c"]


@pytest.mark.parametrize("later", ["3,c\n", '3,"c"\n'])
def test_an_unclosed_quote_never_swallows_rows(later):
    with pytest.raises(TopkError, match=r"line 3: .*quote"):
        texts("a.csv", f'id,text\n1,a\n2,"b\n{later}', skip_bad_rows=True)


def test_a_file_without_a_header():
    content = "1,A cat sat.\n2,A dog ran.\n"
    with pytest.raises(TopkError, match=r"(?s)line 1 looks like a row.*`header_line`"):
        texts("a.csv", content)
    assert texts("a.csv", content, header_line=0) == ["A cat sat.", "A dog ran."]
    assert column("a.csv", content, "1", header_line=0) == [1, 2]


def test_a_cell_that_looks_like_a_header():
    content = "kind,prose\npoem,A cat sat.\nstory,A dog ran.\n"
    assert texts("a.csv", content, column="prose") == ["A cat sat.", "A dog ran."]
    with pytest.raises(TopkError, match=r"`header_line`|`column`"):
        texts("a.csv", content)
    with pytest.raises(TopkError, match="'kind', 'prose'"):
        texts("a.csv", content, header_line=1)


def test_a_decimal_comma():
    assert column("a.csv", "text;score\na;2,5\nb;NA\nc;-1e2\n", "score") == [2.5, None, -100]
