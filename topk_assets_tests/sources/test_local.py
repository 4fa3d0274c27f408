import os

import pytest

from topk_assets.errors import TopkError
from topk_assets_tests.sources.corpora import read_all, snapshot, texts_of, write


@pytest.fixture
def folder(tmp_path):
    names = ["b.jsonl", "a/c.jsonl", ".hidden.jsonl", ".git/d.jsonl", "out/data/train-0.jsonl"]
    for name in [*names, "README.md", "notes.csv"]:
        write(tmp_path / name, [name])
    (tmp_path / "out" / ".topk").mkdir()
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "**", "**/*"])
def test_searches_leave_out_what_is_not_data(folder, pattern):
    taken = snapshot(folder / pattern)
    assert (taken.files, taken.skipped) == (("a/c.jsonl", "b.jsonl"), ("notes.csv",))


def test_our_output_is_read_only_when_named(folder):
    assert read_all(folder / "out/data/train-*") == ["out/data/train-0.jsonl"]
    with pytest.raises(TopkError, match="output of a build"):
        snapshot(folder / "out")


def test_a_glob_takes_every_split_and_format(tmp_path):
    for name in ("test.parquet", "train.jsonl"):
        write(tmp_path / name, [name])
    assert read_all(tmp_path / "t*") == ["test.parquet", "train.jsonl"]


def test_brackets_in_a_real_name_are_not_a_glob(tmp_path):
    path = write(tmp_path / "set[1]" / "a[2].jsonl", ["x"])
    assert read_all(path) == read_all(path.parent) == ["x"]


def test_a_linked_folder_is_reported(folder):
    (folder / "loop").symlink_to(folder)
    assert snapshot(folder).skipped == ("loop/", "notes.csv")


def test_a_range_survives_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    rows = snapshot("a/c.jsonl").range(0, 1)
    monkeypatch.chdir(folder / "out")
    assert texts_of(rows) == ["a/c.jsonl"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("stories", "does not exist"),
        ("./data/stories", "does not exist"),
        ("data/stories/", "does not exist"),
        ("data/stories.jsonl", "does not exist"),
        ("a/c.jsnol", "does not exist"),
        ("a/b/c", "does not exist"),
        ("data/*.parquet", "No file matches"),
        ("*.csv", "no data files to train on. Found: notes.csv"),
        ("notes.csv", "not in a format that can be read"),
        ("out/.topk", "no data files"),
    ],
)
def test_mistakes_are_named_without_asking_the_hub(folder, monkeypatch, hub, path, message):
    monkeypatch.chdir(folder)
    with pytest.raises(TopkError, match=message):
        snapshot(path)
    assert hub.log == []


def test_a_broken_link_or_a_pipe_is_an_error(tmp_path):
    (tmp_path / "a.jsonl").symlink_to(tmp_path / "gone")
    with pytest.raises(TopkError, match=r"Cannot read .*a\.jsonl"):
        snapshot(tmp_path)
    os.mkfifo(tmp_path / "b.jsonl")
    with pytest.raises(TopkError, match="is a pipe"):
        snapshot(tmp_path / "b.jsonl")


def test_a_local_source_has_no_revision(folder):
    with pytest.raises(TopkError, match="`revision` is for Hub datasets"):
        snapshot(folder, revision="main")
