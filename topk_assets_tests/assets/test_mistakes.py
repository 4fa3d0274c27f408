"""What a user is told when the settings and the data do not fit."""

import pytest

from topk_assets.engine.store import verify
from topk_assets_tests.helpers import SAMPLE, STORIES, build, failure, read_json, write_jsonl


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"source": "./nowhere.jsonl"}, ["nowhere.jsonl"]),
        ({"source": {"path": str(SAMPLE), "column": "story"}}, ["story", "text"]),
        ({"vocabulary": {"k": 5, "max_unk": 0}}, ["No training story", "too_many_unk", "max_unk"]),
        ({"blocks": {"num_shards": 500}}, ["blocks128", "500 shards", "num_shards"]),
        ({"vocabulary": {"lexicon": "nowhere.json"}}, ["nowhere.json", "No such file"]),
        ({"tokenizer": {"vocab_size": 10}}, ["vocab_size"]),
    ],
)
def test_a_mistake_gets_a_short_message(tmp_path, change, told):
    message = failure(tmp_path / "out", **change).strip()
    assert all(part in message for part in told)
    assert len(message.splitlines()) <= 4
    assert not (tmp_path / "out/blocks128").exists()


def test_an_empty_validation_split_warns_and_builds(tmp_path, capsys):
    out = build(tmp_path / "out", val_frac=0)
    assert "No validation block" in capsys.readouterr().out
    assert read_json(out / "tokenizer/tokenizer.json")["model"]["merges"]
    assert read_json(out / "blocks128/meta.json")["splits"]["validation"]["files"] == []
    assert verify(out)[1] == []


def test_null_and_empty_rows_are_counted_and_skipped(tmp_path):
    source = write_jsonl(tmp_path / "s.jsonl", [*[None] * 50, "", " \n", "123", *STORIES])
    stats = read_json(build(tmp_path / "out", source=source) / "stats.json")
    assert (stats["dropped"]["empty"], stats["dropped"]["no_words"]) == (52, 1)
    kept = stats["train"]["kept"] + stats["validation"]["kept"]
    assert kept + sum(stats["dropped"].values()) == 223


def test_other_peoples_files_are_never_deleted_or_overwritten(tmp_path):
    out = tmp_path / "out"
    theirs = ["notes.txt", "data/mine.csv", "blocks128/plot.png", "README.md"]
    for name in theirs:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")
    assert "README.md is in the way" in failure(out)
    (out / theirs.pop()).rename(tmp_path / "moved")
    build(build(out), shard_size=200, blocks={"seq_len": 64})
    assert {path.read_text() for path in (tmp_path / "moved", *(out / n for n in theirs))} == {
        "mine"
    }


def test_a_stray_shard_is_refused(tmp_path):
    (build(out := tmp_path / "out") / "data/train-00099.parquet").write_text("old")
    assert verify(out)[1] == ["data/train-00099.parquet is in no manifest"]
    assert "train-00099.parquet" in failure(out, vocabulary={"k": 250})
    assert read_json(out / "stats.json")["k"] == 300


def test_the_source_folder_is_not_built_into(tmp_path):
    write_jsonl(tmp_path / "stories.jsonl", STORIES)
    assert "change its source" in failure(tmp_path, source=str(tmp_path))
    assert "change its source" in failure(tmp_path, source=str(tmp_path / "data/train-*"))
    assert [path.name for path in tmp_path.iterdir()] == ["stories.jsonl"]
