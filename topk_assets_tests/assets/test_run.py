"""What a run rebuilds, and what it tells a user whose settings and data do not fit."""

import shutil

import pyarrow.parquet as pq
import pytest

from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.run import build_recipe
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.store import verify
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    build,
    digests,
    failure,
    read_json,
    recipe_for,
    rewritten,
    stamps,
    write_jsonl,
)

EVERYTHING = {"lexicon.json", "data", "stats.json", "README.md", "tokenizer", "blocks128"}
FROM_STORIES = EVERYTHING - {"lexicon.json"}


def tops(files):
    """The dropped and the held-back stories count as part of the data."""
    found = {file.partition("/")[0] for file in files}
    return {"data" if top in ("dropped", "leak-check") else top for top in found}


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ({}, set()),
        ({"workers": 2, "batch_size": 7}, set()),
        ({"vocabulary": {"k": 250}}, EVERYTHING),
        ({"val_frac": 0.2}, EVERYTHING),
        ({"vocabulary": {"max_unk": 3}}, FROM_STORIES),
        ({"shard_size": 120}, FROM_STORIES | {"source_files.json"}),
        ({"limit": 100}, FROM_STORIES | {"source_files.json"}),
        ({"tokenizer": {"vocab_size": 700}}, {"README.md", "tokenizer", "blocks128"}),
        ({"blocks": {"num_shards": 3}}, {"README.md", "blocks128"}),
        ({"blocks": {"shuffle_seed": 1}}, {"README.md", "blocks128"}),
    ],
)
def test_a_setting_rebuilds_just_what_depends_on_it(tmp_path, change, rebuilt):
    before = stamps(out := build(tmp_path / "out"))
    build(out, **change)
    assert tops(rewritten(before, out)) == rebuilt
    assert digests(out) == digests(build(tmp_path / "fresh", **change))


def test_a_new_code_version_rebuilds_from_its_stage_on(tmp_path, monkeypatch):
    before = stamps(out := build(tmp_path / "out"))
    monkeypatch.setattr(TokenizerStep, "version", "new")
    assert tops(rewritten(before, build(out))) == {"tokenizer", "blocks128"}


def test_more_source_keeps_the_shards_that_it_does_not_touch(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    write_jsonl(source / "a.jsonl", STORIES[:100])
    settings = {"source": str(source), "vocabulary": {"lexicon": str(tmp_path / "words.json")}}
    (tmp_path / "words.json").write_bytes((build(tmp_path / "x") / "lexicon.json").read_bytes())
    before = stamps(out := build(tmp_path / "out", **settings))
    write_jsonl(source / "b.jsonl", STORIES[100:130])
    shards = {name for name in rewritten(before, build(out, **settings)) if "data/train" in name}
    assert shards == {"data/train-00002.parquet"}


@pytest.mark.parametrize("mix", [{}, {"total_tokens": 9000}])
def test_a_renamed_source_or_recipe_changes_only_the_files_that_name_it(tmp_path, monkeypatch, mix):
    source = {"path": write_jsonl(tmp_path / "a.jsonl", STORIES), "name": "tales"}
    before = stamps(out := build(tmp_path / "out", source=source, **mix))
    source["path"] = str((tmp_path / "a.jsonl").rename(tmp_path / "b.jsonl"))
    fresh = build(tmp_path / "fresh", source=source, name="renamed", **mix)
    for step in (LexiconStep, TokenizerStep):
        monkeypatch.setattr(step, "make", None)
    build(out, source=source, name="renamed", replace=True, **mix)
    names = {file.rpartition("/")[2] for file in rewritten(before, out)}
    table = "source_files_tales.json" if mix else "source_files.json"
    assert names == {"README.md", "stats.json", "lexicon.json", "meta.json", table}
    assert digests(out) == digests(fresh)


def test_a_changed_source_is_noticed(tmp_path):
    source = write_jsonl(tmp_path / "stories.jsonl", STORIES)
    out = build(tmp_path / "out", source=source)
    write_jsonl(tmp_path / "stories.jsonl", STORIES[::-1])
    assert digests(build(out, source=source)) == digests(build(tmp_path / "fresh", source=source))
    row = pq.read_table(out / "data/train-00000.parquet").to_pylist()[0]
    assert row["original"][:20] == STORIES[::-1][row["id"]][:20]


def test_a_hub_source_is_pinned_and_follows_its_branch(tmp_path, hub):
    file = tmp_path / "train.jsonl"
    commits = []
    for stories in (STORIES[:120], STORIES):
        write_jsonl(file, stories)
        commits.append(hub.commit("org/stories", {"train.jsonl": file.read_bytes()}))
    for source, commit, rows in (
        ({"path": "org/stories", "revision": commits[0]}, commits[0], 120),
        ("org/stories", commits[1], 170),
    ):
        stats = read_json(build(tmp_path / "out", source=source) / "stats.json")
        assert stats["source_revision"] == commit
        assert stats["train"]["source_stories"] + stats["validation"]["source_stories"] == rows


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_file_is_noticed_and_rebuilt_alone(tmp_path, damage):
    good = digests(out := build(tmp_path / "out"))
    for name, rebuilt in {
        "lexicon.json": {"lexicon.json"},
        "data/train-00001.parquet": {"data"},
        "stats.json": {"stats.json", "README.md"},
        ".topk/manifests/tokenizer.json": {"tokenizer"},
        "blocks128/train-00001-of-00002.parquet": {"blocks128"},
    }.items():
        content = bytearray((out / name).read_bytes())
        content[len(content) // 2] ^= 1
        (out / name).write_bytes(content if damage == "flip" else content[:-9])
        if damage == "delete":
            (out / name).unlink()
        before = stamps(out)
        assert name.removeprefix(".topk/manifests/").removesuffix(".json") in verify(out)[1][0]
        shutil.rmtree(build(out) / "set-aside", ignore_errors=True)
        assert tops(rewritten(before, out)) == rebuilt
        assert digests(out) == good


def test_blocks_of_another_length_stay_only_while_they_are_current(tmp_path):
    out = build(build(tmp_path / "out"), blocks={"seq_len": 64})
    assert (out / "blocks128/meta.json").exists() and verify(out)[1] == []
    build(out, blocks={"seq_len": 64}, vocabulary={"max_unk": 4})
    assert not (out / "blocks128").exists() and verify(out)[1] == []


def test_limit_reads_no_more_than_it_needs(tmp_path):
    source = write_jsonl(tmp_path / "stories.jsonl", STORIES * 200)
    with open(source, "a") as file:
        file.write("not JSON\n")
    vocabulary = {"lexicon_sample": 60, "rules": "original"}  # other rules sample all of it
    out = build(tmp_path / "out", source=source, limit=80, vocabulary=vocabulary)
    assert read_json(out / "lexicon.json")["stats"]["n_texts"] == 60


def test_a_mix_follows_its_order_and_the_paths_inside_a_repo(tmp_path, hub):
    parts = {"a": STORIES[:60], "b": STORIES[60:120], "c": STORIES[120:]}
    for name, stories in parts.items():
        write_jsonl(file := tmp_path / f"{name}.jsonl", stories)
        hub.commit("org/tales", {file.name: file.read_bytes()})

    def built(out, *pairs):
        sources = [{"name": n, "path": f"hf://datasets/org/tales/{f}.jsonl"} for n, f in pairs]
        settings = {"vocabulary": None, "tokenizer": "bytes", "replace": True}
        return digests(build(tmp_path / out, source=sources, **settings))

    built("out", "xa", "yb")
    assert built("out", "yb", "xa") == built("reordered", "yb", "xa")
    assert built("out", "yb", "xc") == built("other", "yb", "xc")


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


@pytest.mark.slow
def test_a_history_that_cannot_be_opened_fails_only_after_the_build(tmp_path):
    def open_history():
        raise OSError("no history")

    recipe = recipe_for(tmp_path / "out", workers=2, shard_size=50)
    with pytest.raises(OSError, match="no history"):
        build_recipe(recipe, open_history=open_history)
    assert (tmp_path / "out/blocks128/meta.json").exists()
