"""What is detected from a file's start, or from one file, and turns out to be wrong later."""

import json

import pyarrow as pa
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.loader.stream_read import StreamSource
from topk_assets.recipe import ReadingSpec, SourceSpec
from topk_assets.sources.formats.text import holds_a_document_a_file
from topk_assets_tests.sources.corpora import read_all, write
from topk_assets_tests.sources.files import MemoryFile, bad_rows, column, encode, texts

EARLY = [f"Owl {number} woke." + " It was dark." * 80 for number in range(2200)]  # two blocks
LATE = [f"Fox {number} hid." + " It was cold." * 30 for number in range(400)]
PLACES = {
    "a.jsonl": "line 2201",
    "a.json": "item 2201",
    "a.csv": "line 2202",
    "a.parquet": "row 2201",
    "a.arrow": "row 2201",
}


def saved(name, rows):
    """A table has every column in every row."""
    blank = {} if "json" in name else dict.fromkeys(key for row in rows for key in row)
    return encode(name, [blank | row for row in rows])


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [(name, "text", "story") for name in PLACES]
    + [
        pytest.param(name, first, later, marks=pytest.mark.slow)
        for first, later in [("text", "Text"), ("text", "prose"), ("summary", "prose")]
        for name in (PLACES if later == "Text" else ["a.jsonl", "a.json", "a.csv"])
    ],
)
def test_the_text_moves_to_another_column(tmp_path, name, first, later):
    rows = [{first: text} for text in EARLY] + [{later: text} for text in LATE] + [{first: "End."}]
    path = write(tmp_path / name, saved(name, rows))
    message = rf"(?s){name}, {PLACES[name]}: .*`column: \[{first}, {later}\]`"
    for options in ({}, {"skip_bad_rows": True}):
        with pytest.raises(TopkError, match=message):
            read_all(path, **options)
    assert read_all(path, column=first) == [*EARLY, *[None] * 400, "End."]
    assert read_all(path, column=[first, later]) == [*EARLY, *LATE, "End."]


@pytest.mark.parametrize("value", ["A fox hid.", ["A fox hid."], {"text": "A fox hid."}])
def test_the_text_moves_in_a_small_file(value):
    with pytest.raises(TopkError, match=r"line 2: .* in 'data'"):
        texts("a.jsonl", saved("a.jsonl", [{"text": "An owl woke."}, {"data": value}]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("first", "later", "rows"),
    [("summary", "text", 1), ("story", "body", 1), ("summary", "prose", 400)],
)
def test_a_better_column_first_appears_late(name, first, later, rows):
    both = [{first: "In short.", later: text} for text in LATE[:rows]]
    end = [{first: "End."}] * (rows == 1)
    content = saved(name, [{first: text} for text in EARLY] + both + end)
    with pytest.raises(TopkError, match=rf"{PLACES[name]}: .*'{first}'.*'{later}'"):
        texts(name, content)
    assert list(filter(None, texts(name, content, column=later))) == LATE[:rows]


@pytest.mark.parametrize("name", PLACES)
@pytest.mark.parametrize("key", ["text", "story"])
def test_a_row_that_is_just_empty_raises_no_alarm(name, key):
    rows = [{"topic": "night birds", key: text} for text in EARLY]
    rows += [
        {"topic": "red foxes", "title": "The fox", "status": "failed"},
        rows[0] | {"by": "A B"},
    ]
    assert texts(name, saved(name, rows)) == [*EARLY, None, EARLY[0]]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("before", [[], EARLY], ids=["early", "late"])
def test_a_repeated_key(name, before):
    def content(row):
        rows = [*(json.dumps({"text": text, "n": 1}) for text in before), row, '{"text": "c"}']
        return "\n".join(rows) if name == "a.jsonl" else f"[{','.join(rows)}]"

    twice = content('{"text": "a", "text": "b"}')
    with pytest.raises(TopkError, match=rf" {len(before) + 1}: the key 'text' is repeated"):
        texts(name, twice)
    assert bad_rows(name, twice, skip_bad_rows=True) == [len(before)]
    harmless = content('{"text": "a", "n": 1, "n": 2, "text": "a"}')
    assert texts(name, harmless) == [*before, "a", "c"]
    with pytest.raises(TopkError, match="the key 'n' is repeated"):
        column(name, harmless, "n")


def test_a_repeated_column_is_not_hidden_by_its_namesake():
    table = pa.table([["A fox hid."], [1], ["By Ann"]], names=["prose", "prose", "credit"])
    for name, content in {
        "a.csv": "prose,prose,credit\nA fox hid.,1,By Ann\n",
        "a.parquet": encode("a.parquet", table),
    }.items():
        with pytest.raises(TopkError, match="could be the text: 'prose', 'credit'"):
            texts(name, content)
        with pytest.raises(TopkError, match="several columns named 'prose'"):
            texts(name, content, column="prose")


@pytest.mark.parametrize("name", ["b.jsonl", "b.parquet"])
@pytest.mark.parametrize("other", ["a.jsonl", "c.csv"])
def test_files_with_different_columns(tmp_path, name, other):
    write(tmp_path / name, encode(name, [{"summary": "Owls.", "text": "An owl woke."}]))
    write(tmp_path / other, encode(other, [{"prose": "A fox hid."}]))
    assert sorted(read_all(tmp_path)) == ["A fox hid.", "An owl woke."]
    write(tmp_path / other, encode(other, [{"summary": "Foxes."}]))
    with pytest.raises(TopkError, match=rf"(?s){other} would be its 'summary'.*{name}.*`column`"):
        read_all(tmp_path)
    with pytest.raises(TopkError, match="would be its 'summary'"):
        list(StreamSource.open(SourceSpec(path=str(tmp_path))).training(None))
    assert sorted(read_all(tmp_path, column="summary")) == ["Foxes.", "Owls."]


def test_joined_tables_with_their_columns_in_another_order():
    with pytest.raises(TopkError, match=r"a\.csv, line 3: the header is repeated"):
        texts("a.csv", "id,text\n1,An owl woke.\ntext,id\nA fox hid.,2\n")


def test_late_quotes_in_tsv():
    start = "id\ttext\n" + "".join(f"1\t{text}\n" for text in EARLY)
    bare = ['"Hello, it said', "and hid", 'and ran"', 'It said "no"', 'It said "yes"']
    content = start + "".join(f"2\t{text}\n" for text in bare)
    with pytest.raises(TopkError, match=r"(?s)line 2202: .*`quoted`"):
        texts("a.tsv", content)
    assert texts("a.tsv", content, quoted=False) == EARLY + bare
    assert texts("a.tsv", start + '2\t"A\nfox"\n')[-1] == "A\nfox"
    assert texts("a.tsv", start + '2\tA "fox"\n')[-1] == 'A "fox"'


@pytest.mark.parametrize("count", [100, 2200])
@pytest.mark.parametrize("after", [0, 50])
@pytest.mark.parametrize(
    ("separator", "early", "late"),
    [("blank_lines", "\n\n", "\n"), ("endoftext", "\n<|endoftext|>\n", "\n\n")],
)
def test_the_separator_stops(separator, early, late, count, after):
    content = early.join([*EARLY[:count], late.join(LATE), *EARLY[:after]])
    with pytest.raises(TopkError, match=rf"(?s)a\.txt, line {2 * count + 1}: .*`separator`"):
        texts("a.txt", content)
    assert len(texts("a.txt", content, separator=separator)) == count + 1 + after


@pytest.mark.parametrize("count", [400, 2200])
@pytest.mark.parametrize("separator", ["\n\n", "<|endoftext|>"])
def test_a_giant_of_short_lines_is_a_book_unless_it_ends_the_file(separator, count):
    documents = [*EARLY[:count], "\n".join(LATE).replace(". ", ".\n")]
    assert texts("a.txt", separator.join(documents + LATE)) == documents + LATE
    with pytest.raises(TopkError, match=r"(?s)for 12,400 lines.*`separator`"):
        texts("a.txt", separator.join(documents) + "\n")


def test_blank_lines_start_late():
    content = "\n".join(EARLY) + "\n\n" + "\n\n".join(f"{text}\nThe end." for text in LATE)
    with pytest.raises(TopkError, match=r"(?s)a\.txt, line 2202: .*`separator`"):
        texts("a.txt", content)
    assert texts("a.txt", "\n\n".join(["\n".join(EARLY), *LATE])) == EARLY + LATE


def test_a_long_paragraph_or_a_list_is_one_document():
    documents = [*LATE, "Word. " * 9000, "Chapter\n" * 200 + "End", *LATE]
    assert texts("a.txt", "\n\n".join(documents)) == documents


@pytest.mark.parametrize("many", ["\n\n".join(LATE[:50]), "<|endoftext|>".join(LATE[:4])], ids=len)
def test_a_file_of_many_stories_among_files_of_one(many):
    files = [MemoryFile(f"{n}.txt", text.encode()) for n, text in enumerate([many, *EARLY[:50]])]
    with pytest.raises(TopkError, match=r"(?s)0\.txt seems to hold many.*`separator`"):
        holds_a_document_a_file(files, ReadingSpec())
    assert holds_a_document_a_file([*files[1:], MemoryFile("a.md", b"A fox hid.")], ReadingSpec())
