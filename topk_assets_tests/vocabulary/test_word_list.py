import pytest

from topk_assets import TopkError
from topk_assets.vocabulary.lexicon import read_word_list


@pytest.mark.parametrize(
    "content",
    [
        b"go\ncan't\nCat\ncat\n",
        b'\xef\xbb\xbf# Basic words\r\n"go", can\'t;\tcat # a pet\r\n\r\n',
        "go\rcan’t\rcat".encode("utf-16"),
    ],
)
def test_lists_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "words.txt").write_bytes(content)
    assert read_word_list(str(tmp_path / "words.txt")) == ("can't", "cat", "go")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"go\ncat 120\n", "line 2: '120' is not a word"),
        (b"# nothing\n", "is empty"),
        (b"caf\xe9", "not UTF-8 at byte 3"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_list_is_refused_with_its_place(tmp_path, content, message):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(TopkError, match=message) as error:
        read_word_list(str(tmp_path / "words.txt"))
    assert "words.txt" in str(error.value)
