import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.formats import text
from topk_assets.sources.formats.reading import SAMPLE_BYTES
from topk_assets_tests.sources.files import MemoryFile, choices, column, compress, texts


@pytest.mark.parametrize(
    ("content", "separator", "expected"),
    [
        ("<|endoftext|>a\n\nb<|endoftext|>\n<|endoftext|> c <|", "endoftext", ["a\n\nb", "c <|"]),
        ("\n \na\n  b\n\t\n\n  c\n", "blank_lines", ["a\n  b", "  c"]),
        ("\na\n  b\u2028c\n\n", "lines", ["a", "  b\u2028c"]),
    ],
)
def test_the_separator_is_detected_and_reported(content, separator, expected, any_block_size):
    assert texts("a.txt", content) == expected
    assert choices("a.txt", content) == {"separator": separator}


@pytest.mark.parametrize(
    ("separator", "expected"),
    [
        ("endoftext", ["a\nb\n\nc", "d"]),
        ("blank_lines", ["a\nb", "c<|endoftext|>d"]),
        ("lines", ["a", "b", "c<|endoftext|>d"]),
        ("files", ["a\nb\n\nc<|endoftext|>d"]),
    ],
)
def test_a_set_separator_is_obeyed(separator, expected, any_block_size):
    content = "a\nb\n\nc<|endoftext|>d\n"
    assert texts("a.txt", content, separator=separator) == expected
    assert choices("a.txt", content, separator=separator) == {}


@pytest.mark.parametrize(
    ("content", "count", "options", "expected"),
    [
        (b"A story.\n\nIts end.", 3, {}, True),
        (b"A story.\n\nIts end.", 1, {}, False),
        (b"A story.\n\nIts end.", 3, {"separator": "lines"}, False),
        (b"A story.<|endoftext|>Another.", 3, {}, False),
        (compress("gz", b"A story.\n" * 5000), 3, {}, False),
    ],
    ids=["small files", "one file", "set", "markers", "large once inflated"],
)
def test_a_folder_of_small_files(content, count, options, expected):
    files = [MemoryFile(f"{number}.txt", content) for number in range(count)]
    assert text.holds_a_document_a_file(files, ReadingSpec(**options)) is expected


def test_a_stray_blank_line_is_unclear():
    with pytest.raises(TopkError, match=r"(?s)only 1 places.*200 lines.*`separator`"):
        texts("a.txt", "a\n" * 100 + "\n" + "b\n" * 100)


def test_a_late_marker_is_unclear():
    lines = 3 * SAMPLE_BYTES // 100
    with pytest.raises(TopkError, match=rf"(?s)line {lines + 1}: .*`separator`"):
        texts("a.txt", ("a" * 99 + "\n") * lines + "<|endoftext|>")


@pytest.mark.parametrize("separator", ["endoftext", "blank_lines", "lines", "files"])
def test_zeroed_bytes_are_damage(separator, any_block_size):
    content = "Once upon a time.\n<|endoftext|>\n<|endoftext|>\n\nb\nc\0\0\n"
    with pytest.raises(TopkError, match="line 6: it holds a zero byte"):
        texts("a.txt", content, separator=separator)


def test_text_has_no_columns_to_filter_on():
    with pytest.raises(TopkError, match="no column 'score'"):
        column("a.txt", "a", "score")
