"""`rows` and `validation_rows`: in a build, a mix and a stream."""

import pytest

from topk_assets import Tokenizer
from topk_assets.engine.errors import TopkError
from topk_assets.loader import StreamLoader
from topk_assets.sources import rows as chunks
from topk_assets_tests.helpers import build, failure, kept, read_json, recipe_for, write_jsonl

TEXTS = [f"Story {n} is about the cat that sat on mat {n}." for n in range(120)]
SMALL = {"vocabulary": None, "tokenizer": "bytes", "blocks": {"seq_len": 16}}
CASES = [
    ({"rows": [50, None], "validation_rows": [30, 50]}, range(50, 120), range(30, 50)),
    ({"validation_rows": [35, 45]}, [*range(35), *range(45, 120)], range(35, 45)),
    ({"rows": [5, 90], "validation_rows": [70, 500]}, range(5, 70), range(70, 120)),
    ({"rows": [41, 83]}, range(41, 83), []),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 16)
    (folder := tmp_path / "source").mkdir()
    for start in (0, 40, 80):
        write_jsonl(folder / f"{start:03d}.jsonl", TEXTS[start : start + 40])
    return str(folder)


@pytest.mark.parametrize("mix", [{}, {"total_tokens": 10**6}])
@pytest.mark.parametrize(("keys", "train", "validation"), CASES)
def test_a_build_takes_just_those_rows(tmp_path, folder, keys, train, validation, mix):
    out = build(tmp_path / "out", source={"path": folder, **keys}, val_frac=0.0, **SMALL, **mix)
    for split, rows in {"train": train, "validation": validation}.items():
        assert kept(out, split) == [TEXTS[n] for n in rows]
        assert mix or kept(out, split, "id") == list(rows)


@pytest.mark.parametrize(("keys", "train", "validation"), CASES[:3])
def test_a_stream_takes_just_those_rows(folder, keys, train, validation):
    for split, rows in {"train": train, "validation": validation}.items():
        loader = StreamLoader(
            {"path": folder, **keys}, "bytes", split, 1, seq_len=1, shuffle_buffer=1
        )
        ids = [int(batch["input_ids"][0, 0]) for batch in loader]
        text = Tokenizer("bytes").decode(ids, skip_special_tokens=False)
        assert sorted(text.split("<|endoftext|>")[:-1]) == sorted(TEXTS[n] for n in rows)


def test_the_limit_and_the_lexicon_count_from_the_first_training_row(tmp_path, folder):
    source = {"path": folder, "rows": [30, None], "validation_rows": [35, 45]}
    vocabulary = {"lexicon_sample": 500, "max_unk": None}
    out = build(
        tmp_path / "out", source=source, limit=8, vocabulary=vocabulary, blocks={"seq_len": 8}
    )
    assert kept(out, "train", "id") == [30, 31, 32, 33, 34, 45, 46, 47]
    assert kept(out, "validation", "id") == list(range(35, 43))
    assert read_json(out / "lexicon.json")["stats"]["n_texts"] == 80


def test_rows_that_do_not_exist_are_named(tmp_path, folder):
    message = failure(tmp_path / "out", source={"path": folder, "validation_rows": [200, 300]})
    assert "has 120 rows" in message and "`validation_rows`" in message
    for rows in ([5], [9, 9], "1-2"):
        with pytest.raises(TopkError, match=r"source\.rows: "):
            recipe_for("out", source={"path": folder, "rows": rows})
