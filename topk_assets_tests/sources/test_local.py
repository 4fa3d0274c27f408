import os
import pickle

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.listed import listing, names, read, sift, source

NOT_DATA = "README.md readme.txt LICENSE License.txt state.json a/dataset_info.json .a.jsonl"


def touch(folder, paths):
    for path in paths.split():
        write(folder / path, [path])
    return folder


@pytest.fixture
def folder(tmp_path):
    touch(tmp_path, f"b.jsonl a/c.jsonl .git/d.jsonl out/data/train-0.jsonl notes.pdf {NOT_DATA}")
    (tmp_path / "out" / ".topk").mkdir()
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "**", "**/*"])
def test_searches_leave_out_what_is_not_data(folder, pattern):
    assert names(folder / pattern) == ["a/c.jsonl", "b.jsonl"]
    assert listing(folder / pattern).skipped == ["notes.pdf"]


def test_our_output_is_read_only_when_named(folder):
    assert read(folder / "out/data/train-*") == ["out/data/train-0.jsonl"]
    with pytest.raises(TopkError, match="output of a build"):
        listing(folder / "out")


def test_a_glob_takes_every_split_and_format(tmp_path):
    touch(tmp_path, "test.parquet train.jsonl train.parquet")
    assert read(tmp_path / "t*") == ["test.parquet", "train.jsonl", "train.parquet"]


def test_a_folder_of_several_formats_loses_none(tmp_path):
    paths = "a.parquet b.jsonl c.jsonl d.CSV e.txt f.json.gz"
    assert names(touch(tmp_path, paths)) == paths.split()
    assert names(tmp_path, format="jsonl") == ["b.jsonl", "c.jsonl"]


@pytest.mark.parametrize(
    ("paths", "fix"),
    [("a.csv a.jsonl", "Set `format` to csv or jsonl"), ("a.jsonl a.jsonl.gz", "\nA glob")],
)
def test_what_may_be_two_copies_is_an_error(tmp_path, paths, fix):
    with pytest.raises(TopkError, match=f"(?s)has both {' and '.join(paths.split())}.*{fix}"):
        listing(touch(tmp_path, paths))


@pytest.mark.parametrize("path", ["", "*", "a.dat"])
def test_format_says_what_an_unknown_extension_holds(tmp_path, path):
    assert read(touch(tmp_path, "a.dat") / path, format="jsonl") == ["a.dat"]


def test_numbered_parts_are_read_with_the_training_file(tmp_path):
    paths = "train.jsonl part1.jsonl part2.jsonl part3.jsonl"
    touch(tmp_path, f"{paths} notes.txt stats.json CHANGELOG.md Test.jsonl holdout.jsonl")
    assert read(tmp_path) == paths.split()


@pytest.mark.parametrize(
    ("paths", "unclear"),
    [
        ("train.txt", "cats.txt"),
        ("train.jsonl", "owl.md"),
        ("train.jsonl test.jsonl", "part1.jsonl"),  # it may be what they were both cut from
        ("train/a.jsonl", "more/a.jsonl"),
    ],
)
def test_a_file_named_for_no_split_is_unclear(tmp_path, paths, unclear):
    with pytest.raises(TopkError, match=rf"(?s)for no split: {unclear}\..*`path`"):
        listing(touch(tmp_path, f"{paths} {unclear}"))
    assert unclear in names(tmp_path / "**")


def test_a_format_or_a_card_settles_which_files_are_meant(tmp_path):
    assert names(touch(tmp_path, "train.jsonl cats.txt"), format="jsonl") == ["train.jsonl"]
    (tmp_path / "README.md").write_text("---\nconfigs: [{data_files: train.jsonl}]\n---\n")
    assert names(tmp_path) == ["train.jsonl"]


def test_order_is_by_name_until_a_seed_is_set(tmp_path):
    paths = [f"{number}.txt" for number in range(10)]
    assert names(touch(tmp_path, " ".join(paths)), max_shards=4) == paths[:4]
    shuffled = names(tmp_path, seed=1)
    assert sorted(shuffled) == paths != shuffled != names(tmp_path, seed=2)
    assert names(tmp_path, seed=1, max_shards=4) == shuffled[:4]


def test_identity_is_of_the_content_alone(tmp_path):
    for name, content in {"a.txt": b"one", "b.txt": b"one", "c.txt": b"two"}.items():
        os.utime(write(tmp_path / name, content), (0, 5 if name == "b.txt" else 9))
    a, b, c = (pickle.loads(pickle.dumps(file)).identity() for file in listing(tmp_path).files)
    assert a == b != c


def test_brackets_in_a_real_name_are_not_a_glob(tmp_path):
    path = write(tmp_path / "set[1]" / "a[2].jsonl", ["x"])
    assert read(path) == read(path.parent) == ["x"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("tales [2024]/*.jsonl", "a b"),
        ("tales [2024]/[b-z].jsonl", "b"),
        ("tales [2024]/**/*.jsonl", "a b c"),
        ("*/old [1]/*.jsonl", "c"),
        ("tales [0-9]/*.jsonl", "d"),
    ],
)
def test_brackets_in_a_globs_folder(tmp_path, hub, pattern, expected):
    paths = ["tales [2024]/a", "tales [2024]/b", "tales [2024]/old [1]/c", "tales 2/d"]
    files = {f"{path}.jsonl": write(tmp_path / f"{path}.jsonl", [path[-1]]) for path in paths}
    assert read(tmp_path / pattern) == read(f"file://{tmp_path}/{pattern}") == expected.split()
    hub.commit("ada/tales", {name: path.read_bytes() for name, path in files.items()})
    assert read("hf://datasets/ada/tales/tales [2024]/*.jsonl") == ["a", "b"]
    assert read("hf://datasets/ada/tales/tales [2024]") == ["a", "b", "c"]


@pytest.mark.parametrize("pattern", ["", "**/*.jsonl"])
def test_a_linked_folder_is_read_once(tmp_path, pattern):
    touch(tmp_path, "in/a.jsonl in/v2/b.jsonl far/c.jsonl far/deep/d.jsonl beside.jsonl")
    links = {"in/more": "far", "in/latest": "in/v2", "in/up": "", "far/deep/back": "far"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    expected = ["a.jsonl", "more/c.jsonl", "more/deep/d.jsonl", "v2/b.jsonl"]
    assert names(tmp_path / "in" / pattern) == expected
    assert listing(tmp_path / "in").skipped == ["latest/", "more/deep/back/", "up/"]


def test_a_file_survives_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    files = listing("a/c.jsonl").files
    monkeypatch.chdir(folder / "out")
    assert sift(source("a/c.jsonl"), files)[0] == ["a/c.jsonl"]


@pytest.mark.parametrize(
    ("path", "keys", "message"),
    [
        ("stories", {}, "does not exist"),
        ("./data/stories", {}, "does not exist"),
        ("data/stories/", {}, "does not exist"),
        ("data/stories.jsonl", {}, "does not exist"),
        ("a/c.jsnol", {}, "does not exist"),
        ("a/b/c", {}, "does not exist"),
        ("data/*.parquet", {}, "No file matches"),
        ("*.pdf", {}, "no data files to train on. Found: notes.pdf"),
        ("notes.pdf", {}, "not in a format that can be read"),
        ("out/.topk", {}, "no data files"),
        (".", {"revision": "main"}, "`revision` is for Hub datasets"),
        (".", {"prefix": "a/x/y"}, "no folder a/x/y/ with files in it. It has: a/c.jsonl"),
        (".", {"prefix": "out"}, "no folder out/ with files"),
        (".", {"config": "en"}, "no config 'en'. Its configs: default"),
        ("b.jsonl", {"split": "test"}, "`split` chooses among the files of a folder"),
        ("*.jsonl", {"validation_split": "dev"}, "`validation_split` chooses among"),
    ],
)
def test_mistakes_are_named_without_asking_the_hub(folder, monkeypatch, hub, path, keys, message):
    monkeypatch.chdir(folder)
    with pytest.raises(TopkError, match=message):
        listing(path, **keys)
    assert hub.log == []


def test_a_broken_link_or_a_pipe_is_an_error(tmp_path):
    (tmp_path / "a.jsonl").symlink_to(tmp_path / "gone")
    with pytest.raises(TopkError, match=r"Cannot read .*a\.jsonl"):
        listing(tmp_path)
    os.mkfifo(tmp_path / "b.jsonl")
    with pytest.raises(TopkError, match="is a pipe"):
        listing(tmp_path / "b.jsonl")
