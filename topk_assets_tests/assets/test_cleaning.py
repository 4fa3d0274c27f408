import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.engine.texts import as_texts
from topk_assets.stories.documents import Documents
from topk_assets.stories.judge import Candidates, InOrder
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    kept,
    read_json,
    rewritten,
    stamps,
    write_jsonl,
)

PLAIN = {"vocabulary": None, "tokenizer": {"vocab_size": 300}}
GERMAN = "Es war einmal ein kleiner Hund, der gern im Garten spielte."


def dropped(out):
    return {why: n for why, n in read_json(out / "stats.json")["dropped"].items() if n}


def test_each_step_is_counted(tmp_path):
    odd = [
        "It’s fine",
        GERMAN,
        "Hi",
        "long " * 2000,
        " ",
        "Two \t words\u00a0 here. \r\n\n\n\n\n Yes.",
    ]
    source = write_jsonl(tmp_path / "s.jsonl", [*odd, *STORIES, "Two words here.\n\n\nYes."])
    clean = {"min_chars": 5, "max_chars": 5000, "language": "en"}
    clean |= {"whitespace": True, "deduplicate": True}
    out = build(tmp_path / "out", source=source, clean=clean, val_frac=0, **PLAIN)
    assert kept(out)[:2] == ["It's fine", "Two words here.\n\n\nYes."]
    assert dropped(out) == dict.fromkeys(
        ["empty", "too_short", "too_long", "language", "duplicate"], 1
    )
    assert kept(out, column="id") == [0, *range(5, 176)]


def test_code_keeps_its_indentation_and_its_characters(tmp_path):
    code = "    if a &amp; b:\n\t\tprint('“x”',   1)"
    path = write_jsonl(tmp_path / "s.jsonl", [f"\n  \n{code}\n\n", *STORIES])
    source, clean = {"path": path, "code": True}, {"whitespace": True, "language": "de"}
    assert kept(build(tmp_path / "out", source=source, clean=clean, val_frac=0, **PLAIN))[0] == code


def test_filters_and_bad_rows_are_counted(tmp_path):
    lines = [json.dumps({"text": text, "score": n % 5}) for n, text in enumerate(STORIES)]
    (path := tmp_path / "s.jsonl.gz").write_bytes(
        gzip.compress("\n".join(["{oops", *lines]).encode())
    )
    source = {"path": str(path), "filters": {"column": "score", "min": 1}}
    assert "line 1" in failure(tmp_path / "out", source=source, **PLAIN)
    out = build(tmp_path / "out", source=source | {"skip_bad_rows": True}, **PLAIN)
    assert dropped(out) == {"filter_score": 34, "bad_row": 1}


def test_copies_change_nothing_but_the_counts(tmp_path):
    order = np.random.default_rng(0).integers(0, 20, 130)
    copied = write_jsonl(tmp_path / "s.jsonl", [*STORIES, *(STORIES[n] for n in order)])
    settings = {"source": copied, "clean": {"deduplicate": True}, "vocabulary": {"max_unk": None}}
    out = build(tmp_path / "out", **settings)
    plain = build(tmp_path / "plain", vocabulary={"max_unk": None})
    assert dropped(out)["duplicate"] == 130
    assert (kept(out), kept(out, column="id")) == (kept(plain), kept(plain, column="id"))

    good = digests(out)
    (out / "data/train-00004.parquet").unlink()  # all copies of the first shard's stories
    before = stamps(out)
    assert digests(build(out, workers=2, batch_size=7, **settings)) == good
    assert {name.split(".")[0][-5:] for name in rewritten(before, out)} == {"00004"}


def test_an_own_validation_split_shares_no_text_with_training(tmp_path):
    (source := tmp_path / "source").mkdir()
    write_jsonl(source / "train.jsonl", STORIES[:140])
    write_jsonl(source / "valid.jsonl", STORIES[130:])
    settings = {"source": {"path": str(source), "validation_split": "validation"}, **PLAIN}
    out = build(tmp_path / "out", **settings)
    assert (len(kept(out, "train")), len(kept(out, "validation"))) == (130, 40)
    build(out, clean={"deduplicate": True}, **settings)
    assert (len(kept(out, "train")), len(kept(out, "validation"))) == (130, 40)
    build(out, clean={"deduplicate": True, "decontaminate": False}, **settings)
    assert len(kept(out, "train")) == 140
    assert kept(out, "validation", "id") == list(range(10, 40))


def test_stories_rewritten_into_the_same_text_are_copies(tmp_path):
    twins = [f"The dog saw the {word}." for word in ("zebra", "yak", "emu", "gnu", "ibex")]
    source = write_jsonl(tmp_path / "s.jsonl", [*STORIES, *twins])
    out = build(tmp_path / "out", source=source, clean={"deduplicate": True}, val_frac=0.5)
    assert kept(out).count("The dog saw the <UNK_1>.") == 1


def test_the_cache_holds_only_the_current_source(tmp_path):
    out = build(tmp_path / "out", source=write_jsonl(tmp_path / "s.jsonl", STORIES), **PLAIN)
    [before] = out.glob(".topk/cache/decoded-rows/*")
    build(out, source=write_jsonl(tmp_path / "s.jsonl", STORIES[1:]), **PLAIN)
    [after] = out.glob(".topk/cache/decoded-rows/*")
    assert before != after
    pq.write_table(pq.read_table(out / "data/train-00000.parquet"), tmp_path / "t.parquet")
    assert not [
        *build(out, source=str(tmp_path / "t.parquet"), replace=True, **PLAIN).glob(
            ".topk/cache/decoded-rows/*"
        )
    ]


@pytest.mark.parametrize("batch", [1, 1000, 30_000])
def test_choosing_in_order_agrees_with_a_set(tmp_path, batch):
    texts = [str(n) for n in np.random.default_rng(0).integers(0, 15_000, min(batch * 300, 30_000))]
    order, reasons = InOrder(lambda: tmp_path, deduplicate=True), []
    for at in range(0, len(texts), batch):
        count = len(part := as_texts(texts[at : at + batch]))
        fresh = Documents(
            np.full(count, "kept", object),
            np.zeros(count, bool),
            pa.record_batch({"text": part}),
            np.zeros(count, int),
        )
        reasons += order.choose(Candidates.of(fresh, hashed=True)).reasons.tolist()
    new = [text for text, reason in zip(texts, reasons, strict=True) if reason == "kept"]
    assert new == list(dict.fromkeys(texts))


def test_appending_with_more_workers_than_new_shards(tmp_path):
    (source := tmp_path / "source").mkdir()
    write_jsonl(source / "a.jsonl", STORIES[:100])
    settings = {"source": str(source), "clean": {"deduplicate": True}, **PLAIN}
    out = build(tmp_path / "out", **settings)
    write_jsonl(source / "b.jsonl", STORIES[90:])
    assert dropped(build(out, workers=3, **settings)) == {"duplicate": 10}
