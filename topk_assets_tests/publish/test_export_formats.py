import glob
import pickle
import shlex
import shutil
from collections import Counter

import numpy as np
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.publish import export_formats
from topk_assets.publish.export_formats import (
    FORMATS,
    Corpus,
    check_holds,
    write_datatrove_index,
    write_megatron_index,
)
from topk_assets.tokens import tokenized
from topk_assets_tests.helpers import digests
from topk_assets_tests.publish import layouts
from topk_assets_tests.publish.layouts import export, joined, stored, story_folder

SPLITS = ("train", "validation")
INDEXED = {"megatron": layouts.read_megatron, "datatrove": layouts.read_datatrove}


def assert_holds(out, format, split, expected, *, is_blocks=False):
    if format in INDEXED:
        assert INDEXED[format](out, split) == expected
    elif format == "nanogpt":
        assert layouts.read_nanogpt(out, split) == joined(expected)
    else:
        turned = expected if is_blocks else [[each[-1], *each[:-1]] for each in expected]
        assert layouts.read_llmc(out, split) == joined(turned)


@pytest.mark.parametrize("format", FORMATS)
def test_a_build_gives_its_stories_whole(built, tmp_path, format, monkeypatch):
    monkeypatch.setattr(tokenized, "TOKENS_AT_ONCE", 700)
    done = export(built, format, tmp_path)
    for split in SPLITS:
        expected = layouts.stories_as_ids(built, split)
        assert_holds(tmp_path, format, split, expected)
        assert done.facts[f"{split}_documents"] == len(expected) > 0
        assert done.facts[f"{split}_tokens"] == len(joined(expected))
    expected = digests(built / "blocks128" / "tokenizer")
    del expected["lexicon.json"]
    assert digests(tmp_path / "tokenizer") == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_blocks_folder_gives_its_blocks(built, tmp_path, format):
    export(built / "blocks128", format, tmp_path)
    for split in SPLITS:
        expected = stored(built / "blocks128", split, "input_ids")
        assert_holds(tmp_path, format, split, expected, is_blocks=True)


def test_a_root_with_only_blocks_means_them(built, tmp_path):
    shutil.copytree(built / "blocks128", tmp_path / "root" / "blocks128_shuffle_control_seed0")
    export(tmp_path / "root", "nanotron", tmp_path / "out")
    expected = stored(built / "blocks128", "train", "input_ids")
    assert layouts.read_datatrove(tmp_path / "out", "train") == expected


def test_an_end_token_inside_a_story_is_no_boundary(tmp_path):
    root = story_folder(tmp_path / "in", {"train-00000": ["1 unknown 2", "", "3"]})
    export(root, "megatron", tmp_path / "out")
    assert layouts.read_megatron(tmp_path / "out", "train") == [[1, 0, 2, 0], [0], [3, 0]]


def test_nanogpt_is_told_the_vocabulary(tmp_path):
    export(story_folder(tmp_path / "in", {"train-00000": ["1"]}), "nanoGPT", tmp_path / "out")
    assert pickle.loads((tmp_path / "out" / "meta.pkl").read_bytes()) == {"vocab_size": 1000}


@pytest.mark.parametrize(
    ("size", "shards"),
    [(4, [[0, 1, 2, 0], [3, 4, 5, 6], [0]]), (3, [[0, 1, 2], [0, 3, 4], [5, 6, 0]])],
)
def test_llmc_fills_each_shard(tmp_path, monkeypatch, size, shards):
    assert export_formats.LLMC_SHARD_TOKENS == 10**8
    monkeypatch.setattr(export_formats, "LLMC_SHARD_TOKENS", size)
    root = story_folder(tmp_path / "my set", {"train-0": ["1 2"], "train-1": ["3 4 5 6", ""]})
    out = tmp_path / "it's [out] $HOME"
    _, command, limit, *_ = export(root, "llm.c", out).advice(out)
    files = [out / f"my-set_train_{number:06d}.bin" for number in range(3)]
    assert [layouts.read_llmc_shard(file) for file in files] == shards
    *_, flag, pattern = shlex.split(command)
    assert (flag, sorted(glob.glob(pattern))) == ("-i", [str(file) for file in files])
    assert f"below {len(shards[-1])}," in limit


@pytest.mark.parametrize(
    ("seq_len", "length"), [(None, None), (512, "512"), (1024, "1024"), (1025, "1024")]
)
def test_llmc_is_told_to_train_a_new_model_of_a_length_that_it_takes(tmp_path, seq_len, length):
    tokens = dict.fromkeys(SPLITS, 10**6)
    _, command, *notes = FORMATS["llmc"].advise(Corpus("a", 1000, 0, seq_len), tokens, tmp_path)
    words = shlex.split(command)
    flags = dict(zip(words[1::2], words[2::2], strict=True))
    assert (flags["-e"], flags.get("-t")) == ("d12", length)
    assert any("cuts these blocks of 1,025" in note for note in notes) == (seq_len == 1025)


@pytest.mark.parametrize(
    ("format", "vocab_size", "file", "size"),
    [
        ("megatron", 65_499, "train.bin", 2),
        ("megatron", 65_500, "train.bin", 4),
        ("datatrove", 65_536, "train/train.ds", 2),
        ("datatrove", 65_537, "train/train.ds", 4),
        ("nanogpt", 65_536, "train.bin", 2),
    ],
)
def test_ids_widen_where_the_format_says(tmp_path, format, vocab_size, file, size):
    ids = [1, vocab_size - 1, 0]
    check_holds(format, vocab_size)
    (tmp_path / "tokenizer").mkdir()
    story = tokenized.Tokenized(np.array(ids, np.uint32), np.array([3]))
    FORMATS[format].write(Corpus("a", vocab_size, 0), "train", [story], tmp_path)
    assert (tmp_path / file).stat().st_size == 3 * size
    assert_holds(tmp_path, format, "train", [ids])


@pytest.mark.slow
def test_the_largest_id_of_a_wide_tokenizer_is_exported(tmp_path):
    root = story_folder(tmp_path / "in", {"train-00000": ["1 65536"]}, 65_537)
    export(root, "datatrove", tmp_path / "out")
    assert_holds(tmp_path / "out", "datatrove", "train", [[1, 65_536, 0]])


def test_a_vocabulary_too_large_is_refused_before_anything_is_written(tmp_path):
    root = story_folder(tmp_path / "in", {"train-00000": ["1"]}, 65_537)
    for format in "nanogpt", "llmc":
        with pytest.raises(TopkError, match=r"65,537\.\nExport to megatron or datatrove"):
            export(root, format, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(TopkError, match="Export to datatrove"):
        check_holds("megatron", 2**31 + 1)


def test_indexes_count_past_32_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(export_formats, "INDEX_ROWS_AT_ONCE", 2)
    long = 2**31 - 1
    batches = [np.array([long, long, 5]), np.array([long, 1])]
    ends = [long, 2 * long, 2 * long + 5, 3 * long + 5, 3 * long + 6]
    assert write_datatrove_index(tmp_path / "index", batches) == ends[-1]
    assert np.fromfile(tmp_path / "index", "<u8").tolist() == ends
    write_megatron_index(tmp_path / "idx", batches, "<i4")
    assert layouts.read_megatron_index(tmp_path / "idx") == (
        "<i4",
        (long, long, 5, long, 1),
        (0, *(4 * end for end in ends[:-1])),
    )
    with pytest.raises(TopkError, match="document 6 has 2,147,483,648 tokens"):
        write_megatron_index(tmp_path / "idx", [*batches, np.array([1, long + 1])], "<u2")


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_validation_split_gets_no_files(tmp_path, format):
    root = story_folder(tmp_path / "in", {"train-0": [], "train-1": ["1"], "validation-0": []})
    done = export(root, format, out := tmp_path / "out")
    assert done.tokens == {"train": 2, "validation": 0}
    assert_holds(out, format, "train", [[1, 0]])
    assert not list(out.glob("*val*"))
    assert not {"-j", "--valid-data-path"} & set(" ".join(done.advice(out)).split())


@pytest.mark.parametrize("tokens_at_once", [5, 300, 10**6])
def test_a_mix_is_shuffled_across_its_sources(tmp_path, monkeypatch, tokens_at_once):
    monkeypatch.setattr(tokenized, "TOKENS_AT_ONCE", tokens_at_once)
    count = 20 if tokens_at_once == 5 else 400  # with 5, some piles stay empty
    stories = [[n] * (1 + n % 3) + [0] for n in range(1, count + 1)]
    texts = [" ".join(map(str, story[:-1])) for story in stories]
    half = count // 2
    shards = {"train-a-0": texts[:half], "train-b-0": texts[half:], "validation-a-0": texts[:9]}
    root = story_folder(tmp_path / "in", shards, stats={"sources": {"a": {}, "b": {}}})
    export(root, "megatron", tmp_path / "out")
    found = layouts.read_megatron(tmp_path / "out", "train")
    assert sorted(found) == stories
    early = Counter(story[0] <= half for story in found[:half])
    assert 0.3 <= early[True] / half <= 0.7
    rises = np.mean(np.diff([story[0] for story in found]) > 0)
    assert 0.3 < rises < 0.7
    assert layouts.read_megatron(tmp_path / "out", "validation") == stories[:9]


def test_one_source_is_not_shuffled(tmp_path):
    texts = [str(n) for n in range(1, 30)]
    root = story_folder(tmp_path / "in", {"train-a-0": texts}, stats={"sources": {"a": {}}})
    export(root, "nanogpt", tmp_path / "out")
    assert layouts.read_nanogpt(tmp_path / "out", "train")[::2] == list(range(1, 30))


def test_bytes_depend_on_neither_workers_nor_place(tmp_path):
    shards = {f"train-{s}-0": [f"{s} {n}" for n in range(1, 99)] for s in (1, 2, 3)}
    root = story_folder(tmp_path / "in", shards, stats={"sources": {key: {} for key in "123"}})
    export(root, "datatrove", tmp_path / "one")
    export(root, "datatrove", tmp_path / "two", workers=2)
    assert digests(tmp_path / "one") == digests(tmp_path / "two")
