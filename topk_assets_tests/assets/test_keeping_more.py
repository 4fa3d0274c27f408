"""Builds with substitutes and passages, and `topk show`."""

import json

import ftfy
import pytest
from typer.testing import CliRunner

from topk_assets import TopkError, check
from topk_assets.assets.sweep_aside import sweep_aside
from topk_assets.cli import app
from topk_assets.engine.store import verify
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    kept,
    read_json,
    recipe_for,
    write_jsonl,
)

PASSAGES = {"k": 150, "substitute": "broader", "keep": "passages", "min_words": 12, "max_unk": 1}


def show(*arguments):
    return CliRunner().invoke(app, ["show", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("more", [{}, {"clean": {"deduplicate": True}}, {"total_tokens": 4000}])
def test_passages_are_counted_and_stay_in_their_storys_split(tmp_path, more, capsys):
    source = write_jsonl(tmp_path / "a.jsonl", [*STORIES, STORIES[0] + " Zebras graze."])
    settings = {"source": source, "vocabulary": PASSAGES, "exports": "llmc", **more}
    out = build(tmp_path / "out", **settings)
    stats, ids = read_json(out / "stats.json"), {}
    for split in ("train", "validation"):
        ids[split] = kept(out, split, "id")
        assert (stats[split]["kept"], stats[split]["passages"]) == (
            len({*ids[split]}),
            len(ids[split]),
        )
    assert f"  train       {len(ids['train']):,} passages, " in "".join(capsys.readouterr())
    assert not {*ids["train"]} & {*ids["validation"]} and max(kept(out, column="part")) > 0
    read = sum(stats[split]["source_stories"] - stats[split]["kept"] for split in ids)
    assert read == sum(stats["dropped"].values())
    for id, original in zip(kept(out, column="id"), kept(out, column="original"), strict=True):
        assert original in ftfy.fix_text(STORIES[id % len(STORIES)]) + " Zebras graze."
    assert not check(" ".join(kept(out)), out / "lexicon.json") and verify(out)[1] == []
    assert digests(out) == digests(build(tmp_path / "again", workers=2, batch_size=7, **settings))


def test_an_edited_table_rebuilds_and_its_path_is_not_shared(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["The hen saw the dog."] * 60 + ["The yak saw."])
    (table := tmp_path / "mine.csv").write_text("yak,hen\n")
    settings = {"source": source, "vocabulary": {"k": 4, "substitute": str(table)}, "val_frac": 0}
    out = build(tmp_path / "out", **settings)
    assert kept(out)[-1] == "The hen saw."
    table.write_text("yak,dog\n")
    assert kept(build(out, **settings))[-1] == "The dog saw."
    card = (out / "README.md").read_text()
    assert "./mine.csv" in card and str(tmp_path) not in card


def test_a_sweep_over_the_new_settings_agrees_with_builds(tmp_path):
    grid = {"k": 150, "max_unk": [1, 8], "substitute": ["none", "broader"]}
    as_judged = {"decontaminate": False}
    grid["keep"] = ["stories", "sentences"]
    rows = sweep_aside(recipe_for(tmp_path / "swept", sweep=grid, clean=as_judged))
    assert len(rows) == 8
    for row in (rows[1], rows[5], rows[6]):
        vocabulary = {key: row[key] for key in ("k", "max_unk", "substitute", "keep")}
        tiny = {"seq_len": 8, "num_shards": 1}
        out = build(tmp_path / "out", vocabulary=vocabulary, blocks=tiny, clean=as_judged)
        assert row["words"] == sum(kept(out, column="n_words"))
        assert row["placeholders"] == "".join(kept(out)).count("<")
        assert (row["rows"], row["dropped"]) == (
            len(kept(out)),
            read_json(out / "stats.json")["dropped"],
        )


def test_show_prints_edits_and_blame(tmp_path):
    texts = ["The hen saw the dog."] * 60
    texts += ["The yak saw the hen.", "The elk saw the gnu.", "The hen + \x1b[2J."]
    out = build(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "a.jsonl", texts),
        vocabulary={"k": 4, "max_unk": 1},
        clean={"deduplicate": True, "repair": False},
        blocks={"seq_len": 4, "num_shards": 1},
        val_frac=0,
    )
    assert (
        "row 60 of a.jsonl (data/train-00001.parquet)\nThe [yak → <UNK_1>] saw" in show(out).stdout
    )
    assert "To blame: elk, gnu" in show(out, "--reason", "too_many_unk").stdout
    assert "\x1b" not in show(out, "--reason", "symbol").stdout
    [story] = json.loads(show(out, "--reason", "symbol", "--json").stdout)
    assert (story["id"], story["blame"]) == (62, ["\x1b", "+"])
    many = show(out, "--dropped", "-n", 100, "--json")
    assert len(json.loads(many.stdout)) == 32 and "61 were dropped" in many.stderr
    with pytest.raises(TopkError, match="Did you mean"):
        show(out, "--reason", "symbols")
    with pytest.raises(TopkError, match="`out` folder of a build"):
        show(tmp_path)
