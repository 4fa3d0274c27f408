"""The real `datasets` is the judge of what a folder's training split is."""

import datasets
import pytest
from datasets.data_files import DataFilesList, get_data_patterns
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.errors import TopkError
from topk_assets_tests.sources.corpora import read_all, snapshot, write

CARD_FILES = "a/1.jsonl a/2.jsonl b/train.jsonl b/test.jsonl"
LAYOUTS = [
    ("b.parquet a/z.parquet a.parquet a-1.parquet B.parquet 10.parquet 9.parquet", None),
    ("train.jsonl valid.jsonl test.jsonl other.jsonl", None),
    ("a_train.jsonl train2.jsonl training.jsonl pretrain.jsonl", None),
    ("train/b.jsonl train/a.jsonl x-train/c.jsonl test/train.jsonl", None),
    ("data/train-00000-of-00001.parquet data/extra-00000-of-00001.parquet train.parquet", None),
    ("contest.jsonl latest.jsonl __cache__/a.jsonl .b.jsonl", None),
    ("train.parquet train.jsonl", None),
    ("a.parquet b.jsonl c.jsonl", None),
    (CARD_FILES, "[{config_name: x, data_files: 'a/*'}]"),
    (CARD_FILES, "[{config_name: x, data_files: [a/2.jsonl, '**/1.jsonl']}]"),
    (CARD_FILES, "[{config_name: x, data_dir: a}, {config_name: y, data_dir: b, default: true}]"),
    (CARD_FILES, "[{config_name: x, data_dir: b}, {config_name: default, data_dir: a}]"),
    (
        CARD_FILES,
        "[{config_name: x, data_files: "
        "[{split: test, path: 'a/*'}, {split: train, path: [b/test.jsonl]}]}]",
    ),
]


def make_folder(folder, names, configs=None):
    for name in names:
        write(folder / name, [f"{name} 1", f"{name} 2"])
    if configs:
        (folder / "README.md").write_text(f"---\nconfigs: {configs}\n---\n# Stories\n")
    return folder


@pytest.mark.parametrize(("names", "configs"), LAYOUTS)
def test_rows_equal_those_of_datasets(tmp_path, names, configs):
    folder = make_folder(tmp_path, names.split(), configs)
    expected = datasets.load_dataset(str(folder), split="train", streaming=True)
    assert read_all(folder) == [row["text"] for row in expected]


WORDS = st.sampled_from(["train", "training", "val", "test", "eval", "Train", "a", "-", "_", "1"])
PARTS = st.lists(WORDS, min_size=1, max_size=3).map("".join).filter(lambda part: "__" not in part)
NAMES = st.lists(PARTS, min_size=1, max_size=2).map(lambda parts: "/".join(parts) + ".jsonl")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(names=st.lists(NAMES, min_size=1, max_size=6, unique_by=str.lower))
def test_any_names_resolve_as_in_datasets(tmp_path_factory, names):
    folder = make_folder(tmp_path_factory.mktemp("source"), names)
    patterns = get_data_patterns(str(folder))
    if "train" not in patterns:
        with pytest.raises(TopkError, match="no training split"):
            snapshot(folder)
        return
    paths = DataFilesList.from_patterns(patterns["train"], str(folder))
    expected = tuple(dict.fromkeys(path.removeprefix(f"{folder}/") for path in paths))
    taken = snapshot(folder)
    assert taken.files == expected
    assert sorted(taken.files + taken.skipped) == sorted(names)


def test_a_script_does_not_name_a_split(tmp_path):
    taken = snapshot(make_folder(tmp_path, ["stories.jsonl", "train.py"]))
    assert (taken.files, taken.skipped) == (("stories.jsonl",), ("train.py",))


@pytest.mark.parametrize(
    ("names", "configs", "message"),
    [
        ("stories.jsonl test.jsonl", None, "no training split, only test: test.jsonl"),
        ("train.csv other.jsonl", None, "no data files to train on. Found: train.csv"),
        ("a.jsonl", "[{config_name: x}, {config_name: y}]", r"several configs \(x, y\)"),
        ("a.jsonl", "[{data_files: b.jsonl}]", "names 'b.jsonl', which does not exist"),
        ("a.jsonl", "[{data_files: [a.jsonl, b.jsonl]}]", "names 'b.jsonl', which does not exist"),
        ("a.jsonl", "[{data_files: {train: 3, test: {}}}]", "README.md cannot be read"),
        ("a.jsonl", "[unclosed", "README.md cannot be read"),
    ],
)
def test_unclear_layouts_are_errors(tmp_path, names, configs, message):
    with pytest.raises(TopkError, match=message):
        snapshot(make_folder(tmp_path, names.split(), configs))
