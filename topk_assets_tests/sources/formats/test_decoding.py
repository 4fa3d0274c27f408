import codecs

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets_tests.sources.files import (
    STORIES,
    TEXT_NAMES,
    choices,
    encode,
    texts,
)

pytestmark = pytest.mark.usefixtures("any_block_size")


@pytest.mark.parametrize("name", TEXT_NAMES)
@pytest.mark.parametrize(
    ("encoding", "reported"),
    [
        ("utf-8", None),
        ("utf-8-sig", None),
        ("utf-16", "utf-16"),
        ("utf-16-le", "utf-16-le"),
        ("utf-16-be", "utf-16-be"),
        ("utf-32", "utf-32"),
        ("cp1252", "windows-1252"),
    ],
)
def test_encodings_and_line_ends(name, encoding, reported):
    for newline in ("\n", "\r\n", "\r", "\r\r\n"):
        content = encode(name, STORIES).decode().replace("\n", newline).encode(encoding)
        assert texts(name, content) == STORIES
        assert choices(name, content).get("encoding") == reported


def test_windows_1252_that_shows_late():
    content = b"plain\n" * 300 + b"caf\xe9"
    assert texts("a.txt", content) == ["plain"] * 300 + ["café"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.tsv", "a.txt"])
@pytest.mark.parametrize("damaged", [0, 2])
def test_one_corrupt_byte_spoils_one_row(name, damaged):
    stories = ["plain", "“café”", "naïve"]
    stories[damaged] = "br@ken"
    content = encode(name, stories).replace(b"@", b"\xe9")
    with pytest.raises(TopkError, match=r"(?s)line \d.*0xE9 is not UTF-8.*`encoding`"):
        texts(name, content)
    stories[damaged] = None
    assert texts(name, content, skip_bad_rows=True) == stories


@pytest.mark.parametrize(
    ("story", "encoding"),
    [
        ("Mały jeż szedł przez łąkę. Był głodny, więc zjadł jabłko.", "cp1250"),
        ("Жила-была кошка", "cp1251"),
        ("It was a naïve plan, and the piñata cost £5.", "cp1252"),
        ("“It’s fine,” said the owl, and she didn’t look back.", "mac_roman"),
        ("猫がいた。", "shift_jis"),
    ],
)
def test_code_pages(story, encoding):
    content = f"{story}\n".encode(encoding)
    assert texts("a.txt", content) == texts("a.txt", content, encoding=encoding) == [story]
    with pytest.raises(TopkError, match=r"(?s)line 1: .*`encoding`"):
        texts("a.txt", content, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_cut_inside_a_character(encoding):
    with pytest.raises(TopkError, match=r"line 2: .* is not UTF-"):
        texts("a.txt", "“a”\nit’".encode(encoding)[:-1])


def test_files_joined_with_their_boms():
    assert texts("a.txt", (codecs.BOM_UTF8 + b"a\r\n") * 40) == ["a"] * 40


@pytest.mark.parametrize("name", ["latin-99", "base64", "rot13", "idna"])
def test_an_unknown_encoding(name):
    with pytest.raises(TopkError, match="not an encoding"):
        ReadingSpec.from_settings({"encoding": name}, origin="the source")
