"""`StreamLoader` against builds with no vocabulary, on text whose bytes are its token ids."""

import gzip
import json
import os
import pickle
import sys
import tempfile
import tracemalloc
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets import Tokenizer
from topk_assets.engine.errors import TopkError
from topk_assets.loader import (
    BlockLoader,
    StreamLoader,
    TorchStreamLoader,
    stream_read,
    torch_stream_loaders,
)
from topk_assets_tests.helpers import STORIES, build, kept, run, write_jsonl
from topk_assets_tests.loader.folders import rows

BYTES, END = Tokenizer("bytes"), 256
CLEAN = {"min_chars": 8, "max_chars": 40, "whitespace": True}
FIELDS = {"labels": "shifted", "position_ids": True, "document_ids": True}


def numbered_texts(numbers):
    """Each fills a block of 16 with its end token, so a batch's rows are whole documents."""
    return [f"Story no. {number:05d}" for number in numbers]


def write_parquet(path, texts):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"text": texts}), path, row_group_size=25)
    return path


def stream(source, split="train", batch_size=4, *arguments, kind=StreamLoader, **options):
    options = {"seq_len": 16, "val_frac": 0.2, "shuffle_buffer": 32} | options
    return kind(source, BYTES, split, batch_size, *arguments, **options)


def texts_of(batches):
    every = rows(batches)
    assert all(row[-1] == END for row in every)
    return [bytes(row[:-1]).decode() for row in every]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(stream_read, "PORTION_BYTES", 1000)


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "one.parquet", numbered_texts(range(300)))


@pytest.mark.parametrize(
    ("layout", "deduplicate"), [("one file", False), ("many files", True), ("own validation", True)]
)
def test_the_ranks_share_the_documents_of_a_build(tmp_path, layout, deduplicate):
    texts = numbered_texts([*range(400), *range(0, 400, 7)])
    texts += [" Story  no. 00001\n", "Story no. \t99999", "", None, "short", "long " * 20]
    texts = [texts[n] for n in np.random.default_rng(0).permutation(len(texts))]
    source = {"path": str(tmp_path / "in"), "filters": {"not_starting_with": "Story no. 0033"}}
    if layout == "one file":
        write_parquet(tmp_path / "in/train.parquet", texts)
    else:
        write_parquet(tmp_path / "in/train-0.parquet", texts[:200])
        write_parquet(tmp_path / "in/train-1.parquet", texts[200:350])
        last = "test" if layout == "own validation" else "train-2"
        write_parquet(tmp_path / f"in/{last}.parquet", texts[350:])
        source |= {"validation_split": "test"} if layout == "own validation" else {}
    options = {"clean": CLEAN | {"deduplicate": deduplicate}, "val_frac": 0.2}
    out = build(tmp_path / "out", source=source, vocabulary=None, tokenizer="bytes", **options)

    counts = Counter()
    for split in ("train", "validation"):
        ranks = [stream(source, split, 4, 0, rank, 3, **options) for rank in range(3)]
        batches, built = [list(rank) for rank in ranks], kept(out, split)
        assert len({len(mine) for mine in batches}) == 1
        assert ranks[0].counts == ranks[1].counts == ranks[2].counts
        streamed = texts_of(batch for step in zip(*batches, strict=True) for batch in step)
        assert streamed == texts_of(stream(source, split, 12, **options))
        if split == "train":
            assert Counter(streamed) <= Counter(built) and len(streamed) == len(built) // 12 * 12
            assert sorted(texts_of(stream(source, split, 1, **options))) == sorted(built)
        else:
            assert streamed == built
        assert ranks[0].counts["tokens"] == 16 * len(built)
        assert ranks[0].counts["tokens_left_out"] == 16 * (len(built) - len(streamed))
        counts.update(ranks[0].counts)

    reasons = {"filter_text": 12, "too_short": 1, "too_long": 1, "empty": 1}
    reasons |= {"duplicate": 58} if deduplicate else {}
    reasons |= {"duplicate": 33, "in_validation": 25} if layout == "own validation" else {}
    assert {name[8:]: n for name, n in counts.items() if name.startswith("dropped_")} == reasons
    assert (counts["read"], counts["kept"]) == (len(texts), len(kept(out)))


def test_batches_equal_those_of_the_built_blocks(tmp_path):
    path = write_jsonl(
        tmp_path / "in.jsonl", [*STORIES[:60], *(f"<|endoftext|> é{n}" for n in range(9))]
    )
    out = build(tmp_path / "out", source=path, vocabulary=None, val_frac=0.3)
    for rank in range(2):
        place = "validation", 3, 0, rank, 2
        streamed = StreamLoader(
            path, out / "tokenizer", *place, seq_len=128, val_frac=0.3, **FIELDS
        )
        for ours, built in zip(streamed, BlockLoader(out, *place, **FIELDS), strict=True):
            np.testing.assert_equal(ours, built)
    meta = json.loads((out / "blocks128/meta.json").read_text())["splits"]["validation"]
    assert streamed.counts["tokens"] == meta["tokens"]
    assert streamed.counts["tokens_left_out"] == meta["tokens"] % 128 > 0


def test_the_order_is_set_by_seed_and_epoch(source):
    loader = stream(source, batch_size=1)
    first, second = texts_of(loader), texts_of(loader)
    assert first != second and sorted(first) == sorted(second) and loader.epoch == 2
    assert first != texts_of(stream(source, "train", 1, 1))
    loader.set_epoch(0)
    assert texts_of(loader) == first

    def farthest_move(size):
        order = texts_of(stream(source, batch_size=1, shuffle_buffer=size))
        return np.abs(np.argsort(order) - np.arange(len(order))).max()

    assert farthest_move(1) < 50 and farthest_move(300) > 200  # a piece has 50 rows


def test_a_state_resumes_exactly_on_other_ranks(source):
    unbroken = stream(source, batch_size=6)
    expected = [texts_of([batch]) for _ in range(3) for batch in unbroken]
    saver, length = stream(source, "train", 3, 0, 1, 2), len(expected) // 3
    states = [json.dumps(saver.state_dict()) for _ in range(2) for _ in saver]
    for done in (1, 17, length, length + 5):
        ranks = [stream(source, "train", 2, 0, rank, 3) for rank in range(3)]
        for rank in ranks:
            rank.load_state_dict(json.loads(states[done - 1]))
        rest = [[batch for _ in range(rank.epoch, 3) for batch in rank] for rank in ranks]
        assert [texts_of(step) for step in zip(*rest, strict=True)] == expected[done:]


def test_a_state_from_other_data_or_settings_is_refused(source):
    next(iter(saver := stream(source)))
    state = saver.state_dict()
    changes = {"seq_len": 8, "shuffle_buffer": 9, "val_frac": 0.1, "clean": {"deduplicate": True}}
    for key, value in changes.items():
        with pytest.raises(TopkError, match=f"The state has {key}"):
            stream(source, **{key: value}).load_state_dict(state)
    with pytest.raises(TopkError, match="The state has data"):
        stream(write_parquet(source, numbered_texts(range(200)))).load_state_dict(state)

    path = write_jsonl(source.with_suffix(".jsonl"), numbered_texts(range(300)))
    next(iter(saver := stream(path)))
    same_size = stream(write_jsonl(Path(path), numbered_texts(range(1000, 1300))))
    same_size.load_state_dict(saver.state_dict())
    with pytest.raises(TopkError, match="not those that the state saw"):
        next(iter(same_size))


def test_a_loop_after_a_break_goes_on_and_one_after_an_error_fails_again(tmp_path, caplog):
    path = tmp_path / "in.jsonl"
    expected = texts_of(stream(write_jsonl(path, numbered_texts(range(300)))))
    loader = stream(path)
    with caplog.at_level("INFO"):
        assert texts_of(islice(loader, 3)) + texts_of(loader) == expected
    assert "again" not in caplog.text

    path.write_text(path.read_text() + "{broken\n")
    loader = stream(path)
    for _ in range(2):
        with pytest.raises(TopkError, match="line 301"):
            list(loader)
    skipping = stream({"path": path, "skip_bad_rows": True}, val_frac=0)
    assert len(texts_of(skipping)) == 300 and skipping.counts["dropped_bad_row"] == 1


def test_an_own_validation_split_is_read_without_the_training_files(tmp_path):
    write_parquet(tmp_path / "in/test.parquet", texts := numbered_texts(range(9)))
    (tmp_path / "in/train.parquet").write_text("damaged")
    source = {"path": tmp_path / "in", "validation_split": "test"}
    assert texts_of(stream(source, "validation")) == texts


@pytest.mark.slow
def test_a_program_can_end_in_the_middle_of_an_epoch(tmp_path):
    path = write_parquet(tmp_path / "in.parquet", ["word " * 2000] * 300)
    code = "import sys, pyarrow as pa, topk_assets.loader as l\n"
    code += "pa.held = l.StreamLoader(sys.argv[1], 'bytes', shuffle_buffer=64, val_frac=0)\n"
    code += "sys.held = pa\n"  # so that the loader is freed only as pyarrow is taken apart
    code += "print(len(next(iter(pa.held))['input_ids']), {'dagster', 'torch'} & set(sys.modules))"
    result = run(sys.executable, "-c", code, path)
    assert (result.stdout, result.stderr) == ("32 set()\n", "")


def test_a_hub_source_leaves_no_file_behind(hub, tmp_path, monkeypatch):
    lines = "".join(json.dumps({"text": text}) + "\n" for text in numbered_texts(range(40)))
    hub.commit("ada/tales", {"train.jsonl.gz": gzip.compress(lines.encode() * 2)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    loader = stream("ada/tales", val_frac=0, clean={"deduplicate": True})
    assert sorted(texts_of(loader)) == numbered_texts(range(40))
    assert not [*tmp_path.iterdir(), *Path(os.environ["HF_HOME"]).glob("hub/*/blobs/*")]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_source(tmp_path):
    def peak(count):
        loader = stream(
            write_parquet(tmp_path / "in.parquet", ["word " * 200] * count), seq_len=512, val_frac=0
        )
        next(iter(loader))  # the encoder is made
        tracemalloc.start()
        try:
            assert sum(1 for _ in loader) == count * 1000 // 2048 - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2000)  # what is allocated only once would count against the first
    assert peak(2000) < 1.5 * peak(200)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": ["a.txt", "b.txt"]}, "reads one source"),
        ({"source": {"path": "a.txt", "weight": 2}}, "reads one source"),
        ({"source": {"path": "a.txt", "colum": "x"}}, "column"),
        ({"source": "missing.txt"}, "missing.txt"),
        ({"split": "test"}, "no split 'test'"),
        ({"split": "validation", "val_frac": 0}, "Set val_frac"),
        ({"split": "validation", "val_frac": 1e-6}, "raise val_frac"),
        ({"clean": {"dedupe": True}}, "deduplicate"),
        ({"batch_size": 500}, "too few tokens for one step"),
        ({"shuffle_buffer": 0}, "shuffle_buffer must be"),
    ],
)
def test_mistakes_are_named(source, change, message):
    with pytest.raises(TopkError, match=message):
        list(stream(**{"source": source} | change))


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
@pytest.mark.parametrize(
    "fetching",
    [
        {"pin_memory": True},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 1},
    ],
    ids=["pinned", "forked", "persistent"],
)
def test_workers_change_no_batch(tmp_path, fetching):
    torch = pytest.importorskip("torch")
    source = write_parquet(tmp_path / "in.parquet", numbered_texts([*range(300), *range(99)]))
    options = {"clean": {"deduplicate": True}, "rank": 1, "world_size": 2, **FIELDS}
    arrays, random_state = stream(source, **options), torch.get_rng_state()
    tensors = stream(source, kind=TorchStreamLoader, **options, **fetching)
    assert pickle.loads(pickle.dumps(tensors._encoding)) == tensors._encoding  # as when spawning
    start = tensors.state_dict()
    next(iter(tensors))  # leaves pieces with the workers
    tensors.load_state_dict(start)
    for _ in range(2):
        for ours, theirs in zip(tensors, arrays, strict=True):
            np.testing.assert_equal({name: each.numpy() for name, each in ours.items()}, theirs)
            assert tensors.state_dict() == arrays.state_dict()
    assert tensors.counts == arrays.counts and tensors.counts["dropped_duplicate"] > 50
    assert torch.equal(torch.get_rng_state(), random_state)


def test_one_call_gives_both_loaders_and_a_summary(source, caplog):
    pytest.importorskip("torch")
    train, validation, summary = torch_stream_loaders(source, "bytes", 1, seq_len=16, val_frac=0.2)
    assert sorted(texts_of(train) + texts_of(validation)) == numbered_texts(range(300))
    expected = {"vocab_size": 257, "eos_id": END, "seq_len": 16, "source_files": 1}
    assert expected.items() <= summary.items()
    assert torch_stream_loaders(source, "bytes", val_frac=0)[1] is None
    assert "val_frac is 0" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "documents"),
    [("", 3), ("A.\n<|endoftext|>\n" * 5000, 5006)],
    ids=["alone", "beside a corpus"],
)
def test_small_text_files_are_a_document_each(tmp_path, corpus, documents):
    for name, text in {"a": "1\n\n2", "b": "3\n\n4", "c": "5\n\n6", "d": corpus}.items():
        if text:
            (tmp_path / f"{name}.txt").write_text(text)
    loader = StreamLoader(str(tmp_path), "bytes", batch_size=1, seq_len=4, val_frac=0)
    assert list(loader) and loader.counts["kept"] == documents
