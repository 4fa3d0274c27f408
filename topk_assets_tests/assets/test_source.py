"""Which of a source's files are read again, which rows are taken, and how many are held out."""

import os
import time
from pathlib import Path

import pytest

from topk_assets import Tokenizer
from topk_assets.engine import story_files
from topk_assets.engine.errors import TopkError
from topk_assets.loader import StreamLoader
from topk_assets.publish.cards import recipe_in
from topk_assets.sources import access
from topk_assets.sources.access import File
from topk_assets_tests.assets.test_leaks import built
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    kept,
    opened,
    read_json,
    recipe_for,
    write_jsonl,
)
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.files import encode
from topk_assets_tests.sources.test_url import server  # noqa: F401

SUFFIXES = [".jsonl", ".json", ".csv", ".txt", ".parquet", ".arrow"]
SMALL = {"vocabulary": None, "tokenizer": {"vocab_size": 600}}


@pytest.fixture
def opened_files(monkeypatch):
    """The source files that are opened. The builds have one worker, which is this process."""
    names, real = set(), File.open

    def spy(file, share):
        names.add(file.name)
        return real(file, share)

    monkeypatch.setattr(File, "open", spy)
    return names


def settle():
    time.sleep(2 * access._FINE_TICK)


def edit_keeping_size_and_mtime(path):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b" the ", b" THE "))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()


def test_a_mix_of_every_format_with_files_past_the_quota(tmp_path, opened_files):
    folders = {f"s{n}": suffix for n, suffix in enumerate(SUFFIXES)}
    for folder, suffix in folders.items():
        for n in range(2):
            name = f"{folder}/{folder}-{n}{suffix}"
            write(tmp_path / name, encode(name, STORIES[n * 80 :][:80]))
    for n, story in enumerate(STORIES[:40]):
        write(tmp_path / f"alone/{n:02d}.txt", story.encode())
    write(avoided := tmp_path / "avoided.parquet", encode(".parquet", STORIES[-3:]))
    settle()
    sources = [{"path": str(tmp_path / folder), "weight": 1} for folder in (*folders, "alone")]
    clean = {"decontaminate": [str(avoided)]}
    mix = SMALL | {"source": sources, "total_tokens": 16_000, "clean": clean}
    before = digests(build(out := tmp_path / "out", **mix))
    assert len(opened_files) == 2 * len(SUFFIXES) + 40 + 1

    opened_files.clear()
    assert digests(build(out, **mix)) == before and opened_files == set()

    revision = read_json(out / "stats.json")["sources"]["s0"]["revision"]
    edit_keeping_size_and_mtime(tmp_path / "s0/s0-1.jsonl")
    stats = read_json(build(out, **mix) / "stats.json")
    assert stats["sources"]["s0"]["revision"] != revision and "s0-1.jsonl" in opened_files
    assert digests(out) == digests(build(tmp_path / "anew", **mix))


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet"])
def test_one_source_and_damaged_findings(tmp_path, opened_files, name):
    write(source := tmp_path / name, encode(name, STORIES))
    settle()

    def reads(**changes):
        opened_files.clear()
        build(tmp_path / "out", source=str(source), **SMALL, **changes)
        return bool(opened_files)

    assert [reads(limit=100), reads(limit=100)] == [True, False]
    reads()
    assert not reads()
    assert len(kept(tmp_path / "out")) == len(STORIES)
    [findings] = (tmp_path / "out/.topk/cache/source-findings").iterdir()
    findings.write_bytes(findings.read_bytes()[:-1])
    assert [reads(), reads()] == [True, False]


def test_a_url_without_a_checksum(tmp_path, server):  # noqa: F811
    path = Path(write_jsonl(tmp_path / "s.jsonl", STORIES))
    mix = SMALL | {"source": f"{server.url}/s.jsonl", "total_tokens": 9000}

    def downloads():
        server.log.clear()
        build(tmp_path / "built", **mix)
        return ("GET", "/s.jsonl") in server.log

    os.utime(path, (0, time.time() - 60))
    assert [downloads(), downloads()] == [True, False]
    path.write_bytes(path.read_bytes().replace(b" the ", b" THE "))
    os.utime(path, (0, time.time() - 30))
    assert downloads() and " THE " in "".join(kept(tmp_path / "built"))


def test_a_file_that_was_written_this_instant_has_no_version(tmp_path, monkeypatch):
    file = File.on_disk(Path(write_jsonl(tmp_path / "s.jsonl", STORIES)))
    written = os.stat(file.path).st_ctime
    monkeypatch.setattr(time, "time", lambda: written + 0.001)
    assert file.version() is None
    monkeypatch.setattr(time, "time", lambda: written + 3)
    assert file.version()


@pytest.mark.parametrize(
    ("info", "is_dated"),
    [
        ({"size": 5}, False),
        ({"ETag": '"65a-1f"'}, True),
        ({"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, True),
        ({"Last-Modified": "Mon, 01 Jan 2224 00:00:00 GMT", "ETag": '"65a-1f"'}, False),
        ({"Last-Modified": "yesterday"}, False),
    ],
)
def test_which_servers_will_show_a_change(info, is_dated):
    assert access._is_dated(info) is is_dated


TEXTS = [f"Story {n} is about the cat that sat on mat {n}." for n in range(120)]
AS_BYTES = {"vocabulary": None, "tokenizer": "bytes", "blocks": {"seq_len": 16}}
CASES = [
    ({"rows": [50, None], "validation_rows": [30, 50]}, range(50, 120), range(30, 50)),
    ({"validation_rows": [35, 45]}, [*range(35), *range(45, 120)], range(35, 45)),
    ({"rows": [5, 90], "validation_rows": [70, 500]}, range(5, 70), range(70, 120)),
    ({"rows": [41, 83]}, range(41, 83), []),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("topk_assets.sources.rows.CHUNK_ROWS", 16)
    (folder := tmp_path / "source").mkdir()
    for start in (0, 40, 80):
        write_jsonl(folder / f"{start:03d}.jsonl", TEXTS[start : start + 40])
    return str(folder)


@pytest.mark.parametrize("mix", [{}, {"total_tokens": 10**6}])
@pytest.mark.parametrize(("keys", "train", "validation"), CASES)
def test_a_build_takes_just_those_rows(tmp_path, folder, keys, train, validation, mix):
    out = build(tmp_path / "out", source={"path": folder, **keys}, val_frac=0.0, **AS_BYTES, **mix)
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


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(story_files, "_SHARES", ((100, 0.4), (200, 0.2)))


def share_of(out):
    return recipe_in((out / "README.md").read_text())["val_frac"]


def data(out):
    return {path.name: path.read_bytes() for path in out.glob("[db]*/*.parquet")}


@pytest.mark.parametrize("more", [{}, {"total_tokens": 9000}, {"clean": {"decontaminate": True}}])
def test_the_share_on_the_card_builds_the_same_data(tmp_path, more):
    out = built(tmp_path / "out", val_frac=None, **more)
    assert share_of(out) == 0.2
    assert data(out) == data(built(tmp_path / "again", val_frac=0.2, **more))


def test_a_study_draws_by_that_share(tmp_path):
    study = {"k": [300], "control": True}
    chosen, given = (built(tmp_path / f"{s}", val_frac=s, study=study) for s in (None, 0.2))
    assert data(chosen / "k300") == data(given / "k300") != {}


def test_a_trial_splits_as_the_whole_source_does(tmp_path):
    trial = built(tmp_path / "trial", val_frac=None, vocabulary=None, limit=50)
    whole = built(tmp_path / "whole", val_frac=None, vocabulary=None)
    assert share_of(trial) == 0.2
    for each in ("train", "validation"):
        assert set() < set(kept(trial, each)) < set(kept(whole, each))


@pytest.mark.parametrize("is_mix", [False, True])
def test_a_source_that_grows_past_a_step_is_split_anew(tmp_path, is_mix):
    (folder := tmp_path / "source").mkdir()
    first = write_jsonl(folder / "a.jsonl", STORIES[:50])
    second = write_jsonl(folder / "b.jsonl", STORIES[50:90])
    settings = {"source": [first, second] if is_mix else str(folder), "val_frac": None}
    assert share_of(out := built(tmp_path / "out", **settings)) == 0.4
    write_jsonl(folder / "b.jsonl", STORIES[50:])
    assert share_of(built(out, **settings)) == 0.2
    assert data(out) == data(built(tmp_path / "fresh", **settings))


@pytest.mark.parametrize(
    ("texts", "settings"),
    [
        (STORIES * 2, {"val_frac": None}),
        (STORIES, {"val_frac": 0.005}),
        (STORIES, {"val_frac": None, "vocabulary": {"rules": "original"}}),
    ],
)
def test_a_large_source_a_given_share_and_the_script_keep_theirs(tmp_path, texts, settings):
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    with opened(tmp_path / "out", source=source, **settings) as (running, steps):
        assert steps["source"].val_frac(running) == 0.005
