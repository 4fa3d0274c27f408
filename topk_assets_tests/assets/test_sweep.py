import errno
import re
import tempfile
from collections import Counter

import dagster as dg
import pytest

from topk_assets.assets.run import sweep_aside
from topk_assets.assets.stories import add_up
from topk_assets.assets.sweep import as_lines
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.stories.copies import Seen
from topk_assets.stories.documents import dropped_by_reason
from topk_assets_tests.definitions.instance import materialize, recorded
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    kept,
    opened,
    read_json,
    recipe_for,
    write_jsonl,
)

PLAIN = "The cat sat on the mat. The dog ran to the cat."


def swept(tmp_path, sweep, **changes):
    rows = sweep_aside(recipe_for(tmp_path / "unused", sweep=sweep, **changes))
    return {(row["k"], row["max_unk"]): row for row in rows}


def assert_as_built(tmp_path, row, vocabulary, **changes):
    """Against the stages of a real build, up to its stories on disk."""
    out, pair = tmp_path / "built", {"k": row["k"], "max_unk": row["max_unk"]}
    with opened(out, vocabulary=vocabulary | pair, **changes) as (build, steps):
        coverage = build.facts(steps["lexicon"])["coverage"]
        totals = add_up(map(build.facts, build.parts(steps["stories"])))
    words, unks = (sum(kept(out, column=column)) for column in ("n_words", "n_unk"))
    expected = {name: totals[name] for name in ("read", "kept", "kept_train", "kept_validation")}
    expected |= {"dropped": dropped_by_reason(totals), "words": words, "coverage": coverage}
    assert {name: row[name] for name in expected} == expected
    assert row["unk_share"] == (round(unks / words, 6) if words else None)
    assert row["mean_words"] == (round(words / totals["kept"], 6) if words else None)


@pytest.mark.parametrize("rules", ["careful", "original"])
@pytest.mark.parametrize("corpus", ["tinystories-gpt4", "tinystories-v1"])
def test_real_stories_are_counted_as_a_build_counts_them(tmp_path, shared, corpus, rules):
    settings = {"source": str(shared / "data" / corpus), "shard_size": 1000, "limit": 2299}
    settings["vocabulary"] = {"rules": rules, "lexicon_sample": 1500}
    rows = swept(tmp_path, {"k": [300, 800], "max_unk": [2, 8, 12]}, **settings)
    for pair in (300, 8), (800, 2):
        assert 0 < rows[pair]["kept"] < 2299
        assert_as_built(tmp_path, rows[pair], **settings)


@pytest.mark.parametrize("rules", ["careful", "original"])
def test_with_cleaning_copies_and_an_own_validation_split(tmp_path, rules):
    (source := tmp_path / "source").mkdir()
    # These two are copies only once they are rewritten, and only while k leaves both words out.
    twins = [f"{PLAIN} The cat saw the {word}." for word in ("zebra", "walrus")]
    write_jsonl(source / "train.jsonl", [*STORIES, "", "Short.", *twins, *STORIES[:20]])
    write_jsonl(source / "validation.jsonl", [STORIES[0], twins[0], PLAIN])
    with (source / "train.jsonl").open("a") as file:
        file.write("not JSON\n")
    settings = {
        "source": {"path": str(source), "validation_split": "validation", "skip_bad_rows": True},
        "clean": {"deduplicate": True, "min_chars": 10, "whitespace": True, "decontaminate": False},
        "vocabulary": {"rules": rules},
        "batch_size": 32,
    }
    rows = swept(tmp_path, {"k": [300, 5000], "max_unk": [0, 50]}, **settings)
    for row in rows.values():
        assert_as_built(tmp_path, row, **settings)
    assert rows[300, 50]["dropped"]["duplicate"] == rows[5000, 50]["dropped"]["duplicate"] + 1
    assert rows[5000, 50]["kept_validation"] == 1


def test_unks_that_the_original_rules_clean_away_still_count_against_the_cap(tmp_path):
    texts = [PLAIN] * 5 + [f"{PLAIN} The cat`s dog ran."]  # "s" is a word until ` becomes '
    settings = {"source": write_jsonl(tmp_path / "a.jsonl", texts), "val_frac": 0.0}
    settings["vocabulary"] = {"rules": "original"}
    rows = swept(tmp_path, {"k": 8, "max_unk": [0, 1]}, **settings)
    assert [(row["kept"], row["unk_share"]) for row in rows.values()] == [(5, 0), (6, 0)]
    assert_as_built(tmp_path, rows[8, 0], **settings)


def test_a_sample_represents_the_whole_source_and_says_what_it_is(tmp_path):
    texts = [PLAIN] * 1500 + [f"{PLAIN} The cat saw a zebra."] * 500
    settings = {"source": write_jsonl(tmp_path / "a.jsonl", texts), "shard_size": 300}
    grid = {"k": 8, "max_unk": 0, "sample": 400}
    [row] = swept(tmp_path, grid, **settings).values()
    assert (row["sampled"], row["read"], row["source_stories"]) == (True, 400, 2000)
    assert row["estimated_kept"] == 5 * row["kept"] and 1350 < row["estimated_kept"] < 1650
    assert "sample of 400 of 2,000" in as_lines([row])[0]
    assert swept(tmp_path, grid, **settings | {"shard_size": 7, "batch_size": 1}) == {(8, 0): row}

    [whole] = swept(tmp_path, grid | {"sample": 2000}, **settings).values()
    assert (whole["sampled"], whole["kept"], whole["estimated_kept"]) == (False, 1500, None)
    assert (whole["mean_words"], whole["source_mean_words"]) == (12, 13.25)


def test_the_table_shows_a_pair_that_keeps_nothing(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [PLAIN] * 5)
    _, head, *lines = as_lines(
        [*swept(tmp_path, {"k": [1, 8], "max_unk": 0}, source=source).values()]
    )
    assert head.split()[:3] == ["k", "max_unk", "kept"]
    assert [" ".join(line.split()) for line in lines] == [
        "1 0 0 0.0% 0 0.0% 0 - 33.3% - -",
        "8 0 5 100.0% 60 100.0% 0 0.00% 100.0% 12 1.00x",
    ]


def test_a_mix_is_refused(tmp_path):
    with pytest.raises(TopkError, match="Sweep one source at a time"):
        swept(tmp_path, {}, source=[str(SAMPLE)], total_tokens=1000)


def test_a_full_disk_is_explained_and_nothing_is_left(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Seen, "_allocate", full)
    with pytest.raises(TopkError, match="Set TMPDIR"):
        swept(tmp_path, {}, clean={"deduplicate": True})
    assert not list(tmp_path.iterdir())


def test_the_asset_writes_the_grid_and_shows_it(project, capsys):
    recipe = recipe_for("out", sweep={"k": [300, 200], "max_unk": 8})
    with dg.DagsterInstance.get() as instance:
        materialize(recipe, "sweep", instance=instance)
    assert "Counted on all 170 stories" in capsys.readouterr().out
    rows = read_json(project / "out/sweep.json")
    assert [(row["k"], row["max_unk"]) for row in rows] == [(200, 8), (300, 8)]
    [shown] = recorded("sweep")
    assert f"| 300 | 8 | {rows[1]['kept']} |" in shown["table"]
    assert rows[1]["kept"] and verify(project / "out")[1] == []


def test_a_word_list_is_swept_as_it_is_built(tmp_path):
    words = Counter(re.findall("[a-z]+", " ".join(STORIES))).most_common(300)
    (path := tmp_path / "list.csv").write_text("".join(f"{n},{word}\n" for word, n in words))
    vocabulary = {"lexicon": str(path)}
    [row] = swept(tmp_path, {"max_unk": 8}, vocabulary=vocabulary).values()
    assert row["lexicon"] == "list.csv" and 0 < row["kept"] < len(STORIES)
    assert_as_built(tmp_path, row, vocabulary)
    both = swept(tmp_path, {"k": 100, "max_unk": 8}, vocabulary=vocabulary)
    assert list(both.values())[1] == row
    assert [line.split()[0] for line in as_lines([*both.values()])[2:]] == ["top", "list.csv"]
