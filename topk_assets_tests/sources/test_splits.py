"""The real `datasets` is the judge of what a folder's configs and splits are."""

import sys

import datasets
import pytest
from datasets.data_files import DataFilesList, get_data_patterns
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.sources.splits import is_named_as_held_out, is_numbered_part
from topk_assets_tests.helpers import run
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.listed import listing, read
from topk_assets_tests.sources.listed import names as names_in

CARD_FILES = "a/1.jsonl a/2.jsonl b/train.jsonl b/test.jsonl"
LAYOUTS = [
    ("b.parquet a/z.parquet a.parquet a-1.parquet B.parquet 10.parquet 9.parquet", None),
    ("train.jsonl valid.jsonl test.jsonl", None),
    ("a_train.jsonl train2.jsonl training.jsonl", None),
    ("train/b.jsonl train/a.jsonl x-train/c.jsonl test/train.jsonl", None),
    ("data/train-00000-of-00001.parquet data/extra-00000-of-00001.parquet", None),
    ("contest.jsonl latest.jsonl __cache__/a.jsonl .b.jsonl", None),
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
    assert read(folder) == [row["text"] for row in expected]


WORDS = st.sampled_from(["train", "training", "val", "test", "eval", "Train", "a", "-", "_", "1"])
PARTS = st.lists(WORDS, min_size=1, max_size=3).map("".join).filter(lambda part: "__" not in part)
NAMES = st.lists(PARTS, min_size=1, max_size=2).map(lambda parts: "/".join(parts) + ".jsonl")


@settings(max_examples=40)
@given(names=st.lists(NAMES, min_size=1, max_size=6, unique_by=str.lower))
def test_any_names_resolve_as_in_datasets(tmp_path_factory, names):
    folder = make_folder(tmp_path_factory.mktemp("source"), names)
    patterns = get_data_patterns(str(folder))
    splits = {
        str(split): [
            p.removeprefix(f"{folder}/") for p in DataFilesList.from_patterns(globs, str(folder))
        ]
        for split, globs in patterns.items()
    }
    # Where `datasets` puts a file in two splits, it is kept out of training.
    held_out = splits.get("validation", []) + splits.get("test", [])
    splits["train"] = [name for name in splits.get("train", []) if name not in held_out]
    unnamed = set(names).difference(*splits.values())
    for split, files in splits.items():
        if split == "train" and any(not is_named_as_held_out(name) for name in unnamed):
            # `datasets` leaves them unread.
            if len(splits) > 1 or not all(map(is_numbered_part, unnamed)):
                with pytest.raises(TopkError, match=r"for no split|no training split"):
                    listing(folder)
            else:
                assert sorted(names_in(folder)) == sorted(names)
            continue
        if not files:
            with pytest.raises(TopkError, match=r"no training split|also held out"):
                listing(folder)
            continue
        assert names_in(folder, split=split) == list(dict.fromkeys(files))
        assert sorted({*files, *listing(folder, split=split).skipped}) == sorted(names)


CONFIGS = (
    "[{config_name: x, data_dir: b}, {config_name: y, data_dir: a, data_files: "
    "[{split: train, path: 1.jsonl}, {split: test, path: '2*'}]}]"
)


@pytest.mark.parametrize("config", ["x", "y"])
def test_configs_and_splits_equal_those_of_datasets(tmp_path, config):
    folder = make_folder(tmp_path, CARD_FILES.split(), CONFIGS)
    loaded = datasets.load_dataset(str(folder), config, streaming=True)
    for split in ("train", "test"):
        assert read(folder, config=config, split=split) == [row["text"] for row in loaded[split]]
    both = listing(folder, config=config, validation_split="test")
    assert [file.name for file in both.validation] == names_in(folder, config=config, split="test")
    assert list(listing(folder, config=config).validation) == []


@pytest.mark.parametrize(
    ("configs", "keys"),
    [
        (CONFIGS, {"prefix": "a"}),
        ("[{data_files: {train: 'a/*', test: a/2.jsonl}}]", {}),
        ("[{data_files: {train: 'a/*', extra: a/2.jsonl}}]", {"validation_split": "extra"}),
    ],
)
def test_a_held_out_file_is_never_trained_on(tmp_path, configs, keys):
    assert names_in(make_folder(tmp_path, CARD_FILES.split(), configs), **keys) == ["a/1.jsonl"]


@pytest.mark.parametrize(
    ("train", "dev", "others", "keys"),
    [
        ("a.train b.train", "a.dev", "a.test", {}),
        ("train_10M/a.train", "dev/a.dev", "test/a.test notes.txt", {}),
        ("10M/a.train.gz", "10M/a.dev.gz", "", {}),
        ("train_10M/a.train", "dev/a.dev", "train_100M/a.train", {"split": "train_10M"}),
    ],
)
def test_babylm_splits_by_extension(tmp_path, train, dev, others, keys):
    folder = make_folder(tmp_path, f"{train} {dev} {others}".split())
    for name in ("dev", "validation"):
        found = listing(folder, validation_split=name, **keys)
        assert [file.name for file in found.files] == train.split()
        assert [file.name for file in found.validation] == [dev]
        assert found.skipped == sorted(others.split())


def test_a_script_does_not_name_a_split(tmp_path):
    folder = make_folder(tmp_path, ["stories.jsonl", "train.py"])
    assert (names_in(folder), listing(folder).skipped) == (["stories.jsonl"], ["train.py"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"config": "yy"}, "no config 'yy'. Its configs: y, x"),
        ({"config": "x", "split": "all"}, "no 'all' split, only train: b/train.jsonl; test: "),
        ({"config": "y", "validation_split": "dev"}, "test: a/2.*\nSet `validation_split`"),
    ],
)
def test_an_unknown_config_or_split_names_those_that_exist(tmp_path, keys, message):
    with pytest.raises(TopkError, match=message):
        listing(make_folder(tmp_path, CARD_FILES.split(), CONFIGS), **keys)


@pytest.mark.parametrize(
    ("names", "configs", "message"),
    [
        ("stories.jsonl test.jsonl", None, "no training split, only test: test.jsonl"),
        ("train.zip notes.txt", None, "no data files to train on. Found: train.zip"),
        ("train_and_test/a.jsonl", None, "also held out, as test"),
        ("train_10M/a.train train_100M/a.train", None, "only train_100M: .*; train_10M: "),
        ("a.jsonl", "[{config_name: x}, {config_name: y}]", r"several configs \(x, y\)"),
        ("a.jsonl", "[{data_files: b.jsonl}]", "names 'b.jsonl', which does not exist"),
        ("a.jsonl", "[{data_files: [a.jsonl, b.jsonl]}]", "names 'b.jsonl', which does not exist"),
        ("a.jsonl", "[{data_files: {train: 3, test: {}}}]", "README.md cannot be read"),
        ("a.jsonl", "[{config_name: x}, {config_name: x}]", "two of them have the same name"),
        ("a.jsonl", "[unclosed", "README.md cannot be read"),
    ],
)
def test_unclear_layouts_are_errors(tmp_path, names, configs, message):
    with pytest.raises(TopkError, match=message):
        listing(make_folder(tmp_path, names.split(), configs))


TALES = [f"tale-of-{number}.txt" for number in range(200)]


@pytest.mark.parametrize("card", [None, "# Tales", "---\nconfigs: [{config_name: x}]\n---\n"])
@pytest.mark.parametrize(
    "names",
    [
        ["the-little-train.txt", *TALES],
        ["the-big-test.txt", *TALES],
        ["the-big-train.txt", "the-big-test.txt", "train to town.txt", *TALES],
        ["007_the_train_ride.txt", "the-big-test.txt", "cats.txt"],
        ["the-little-train/story.txt", "the-red-hen/story.txt"],
        ["the-little-train.jsonl", *(f"tale-{number}.jsonl" for number in range(20))],
    ],
    ids=lambda names: names[0],
)
def test_a_word_in_a_title_is_not_a_split(tmp_path, names, card):
    if card:
        (tmp_path / "README.md").write_text(card)
    assert names_in(make_folder(tmp_path, names)) == sorted(names)


@pytest.mark.parametrize(
    ("train", "others"),
    [
        ("train.txt", TALES),
        ("train-00000-of-00002.parquet train-00001-of-00002.parquet", ["all.parquet"]),
        ("TalesV2-GPT4-train.txt", ["TalesV2-GPT4-valid.txt", "a.txt", "b.txt", "c.txt"]),
        ("train/a.txt train/the-big-test.txt", ["test/a.txt", *TALES]),
        ("tales_train.jsonl", ["tales_raw.jsonl", "words.txt"]),
    ],
)
def test_a_split_is_not_taken_for_a_title(tmp_path, train, others):
    with pytest.raises(TopkError, match=rf"named for training \({', '.join(train.split())}\)"):
        listing(make_folder(tmp_path, [*train.split(), *others]))


def test_a_pair_of_splits_is_not_taken_for_titles(tmp_path):
    folder = make_folder(tmp_path, ["TalesV2-GPT4-train.txt", "TalesV2-GPT4-valid.txt"])
    assert names_in(folder) == ["TalesV2-GPT4-train.txt"]


def test_a_corpus_is_a_split_beside_small_notes(tmp_path):
    write(make_folder(tmp_path, ["notes.txt"]) / "tales-train.txt", b"A tale.\n" * 1000)
    assert names_in(tmp_path) == ["tales-train.txt"]


@pytest.mark.slow
def test_datasets_is_imported_once_and_only_for_a_card_with_configs(tmp_path):
    def imports_datasets():
        code = (
            "import sys; from topk_assets_tests.sources.listed import names; "
            f"print(*names({str(tmp_path)!r}), 'datasets' in sys.modules)"
        )
        return run(sys.executable, "-c", code).stdout.split()

    (make_folder(tmp_path, ["a.jsonl", "b.jsonl"]) / "README.md").write_text("# Tales")
    assert imports_datasets() == ["a.jsonl", "b.jsonl", "False"]
    make_folder(tmp_path, [], f"[{{config_name: {tmp_path.name}, data_files: b.jsonl}}]")
    assert [imports_datasets(), imports_datasets()] == [["b.jsonl", "True"], ["b.jsonl", "False"]]
