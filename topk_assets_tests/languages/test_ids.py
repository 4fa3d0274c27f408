import importlib.util
import io
import re

import numpy as np
import pytest
from numpy.random import default_rng

from topk_assets.engine.errors import TopkError
from topk_assets.languages.ids import id_file, list_id_files, read_ids, write_ids
from topk_assets.tokens.packers import StreamPacker
from topk_assets.tokens.tokenized import TokenFile, as_a_list
from topk_assets_tests.languages.corpus import as_lists, from_lists

DTYPE = np.dtype(np.uint16)


def read_plainly(text):
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8-sig")
    return [[int(word) for word in line.split()] for line in lines]


def read(text, vocab_size=1000):
    batches = read_ids(io.BytesIO(text), "a.train", vocab_size=vocab_size, dtype=DTYPE)
    return [ids for batch in batches for ids in as_lists(batch)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"1 999\n\n0", [[1, 999], [], [0]]),
        (b"\xef\xbb\xbf1\t 2 \r\n\r\n007\r4\r", [[1, 2], [], [7], [4]]),
        (b"1\n ", [[1], []]),
    ],
)
def test_every_line_is_a_sentence(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("word", "message"),
    [
        (b"1000", "the id 1000 is out of range; the tokenizer's ids end at 999"),
        (b"18446744073709551617", "the id 18446744073709551617 is out of range"),
        (b"-1", "'-1' is not a token id"),
        (b"1.5", "'1.5' is not a token id"),
        (b"5000x", "'5000x' is not a token id"),
        (b"\x1b\xff", r"'\x1b�' is not a token id"),
        (b"x" * 99, f"'{'x' * 30}…' is not a token id"),
    ],
)
def test_a_bad_word_is_named_with_its_file_and_line(word, message):
    with pytest.raises(TopkError, match=re.escape(f"a.train, line 3: {message}")):
        read(b"1 2\r\n\n3 " + word + b" 4\n5\n")


def test_any_bytes_are_read_as_python_reads_them_or_refused_at_the_right_line(monkeypatch):
    random, refused = default_rng(0), 0
    parts = [*[b"0", b"12", b" ", b" ", b"\n", b"\r\n", b"\r", b"\t"] * 8, b"x", b"-", b"\xff"]
    for _ in range(1500):
        monkeypatch.setattr("topk_assets.languages.ids._CHUNK_BYTES", int(random.integers(1, 20)))
        text = b"".join(parts[at] for at in random.integers(len(parts), size=random.integers(25)))
        bad = [
            number
            for number, line in enumerate(text.splitlines(), start=1)
            if not all(word.isdigit() and int(word) < 1000 for word in line.split())
        ]
        with_bom = b"\xef\xbb\xbf" * random.integers(2) + text
        if bad:
            refused += 1
            with pytest.raises(TopkError, match=f"a.train, line {bad[0]}:"):
                read(with_bom)
        else:
            assert read(with_bom) == read_plainly(text)
    assert 300 < refused < 1200


def test_written_ids_are_one_sentence_a_line(monkeypatch):
    monkeypatch.setattr("topk_assets.languages.ids._SENTENCES_AT_ONCE", 2)
    write_ids(file := io.BytesIO(), from_lists([[0, 65535], [7], [], [], [8, 9]]))
    assert file.getvalue() == b"0 65535\n7\n\n\n8 9\n"


def put(root, part, genre, lists=((1, 2),)):
    path = id_file(root, "hop_control", part, genre)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_ids(file, from_lists(lists))
    return path


@pytest.mark.parametrize("stray", ["notes.txt", "wiki.dev", "wiki.train.bak", "folder.train/"])
def test_a_stray_file_is_an_error(stray, tmp_path):
    path = put(tmp_path, "10M", "wiki").parent / stray
    path.mkdir() if stray.endswith("/") else path.write_text("1 2\n")
    with pytest.raises(TopkError, match=re.escape(f"{path} is not a .train file")):
        list_id_files(tmp_path, "hop_control", "10M")


def test_a_missing_or_empty_folder_is_an_error(tmp_path):
    path = put(tmp_path, "dev", "wiki")
    assert path == tmp_path / "babylm_hop_control/babylm_dev/wiki.dev"
    with pytest.raises(TopkError, match="It has: babylm_hop_control/babylm_dev"):
        list_id_files(tmp_path, "hop_control", "100M")
    path.unlink()
    with pytest.raises(TopkError, match="babylm_dev is empty"):
        list_id_files(tmp_path, "hop_control", "dev")


def test_blocks_equal_the_research_scripts(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("babylm", shared / "reference/babylm_dataset.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    corpus, random = object.__new__(script.BabyLMCorpus), default_rng(0)
    for genre in ("wiki", "Zoo", "a_b", "a", "a-b", "10", "9", ".hidden"):
        lists = [random.integers(50256, size=size) for size in random.integers(25, size=80)]
        path = put(tmp_path, "10M", genre, lists)
        if genre == "a":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"\n5 6")
    files = []
    for number, path in enumerate(list_id_files(tmp_path, "hop_control", "10M")):
        with path.open("rb") as file:
            sentences = read_ids(file, str(path), vocab_size=50257, dtype=DTYPE)
            files.append(TokenFile(tmp_path / str(number), DTYPE).write(sentences))
    for seed in (0, 14, 41, 53, 96):
        stream = as_a_list(files, TokenFile(tmp_path / "stream", DTYPE), seed=seed, end_id=50256)
        packer = StreamPacker([stream], 1024)
        examples = corpus._generate_examples(str(path.parent), seed, "train")
        expected = [[int(word) for word in row["text"].split()] for _, row in examples]
        assert len(expected) > 5
        assert packer.take(np.arange(len(packer))).tolist() == expected
