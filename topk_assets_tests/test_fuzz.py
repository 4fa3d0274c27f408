"""A few rounds of the fuzz harness, and each kind of input that once got no clear error."""

import re
import sys
from pathlib import Path

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec, load_recipe
from topk_assets.sources.listing import list_files
from topk_assets.tokens.blocks import BlockFolder
from topk_assets_tests.helpers import failure, run
from topk_assets_tests.loader.folders import numbered, write_folder

CHECKOUT = Path(__file__).parents[1]
MISBEHAVING = """
import os
from benchmarks.fuzz import capped
from topk_assets.engine.errors import TopkError

def refuse(message):
    raise TopkError(message)

def misbehave(path, random):
    next(act for seed, act in ACTS.items() if type(random)(seed).getstate() == random.getstate())()

ACTS = {
    "read": lambda: None,
    "refused": lambda: refuse("a.txt is bad"),
    "unnamed": lambda: refuse("bad"),
    "raises": lambda: [][0],
    "aborts": os.abort,
    "hungry": lambda: bytearray(2 * capped.MOST_BYTES),
    "slow": lambda: sum(range(1 << 60)),
}
capped.MOST_CPU_SECONDS = 0.2
for outcome in capped.outcomes(capped.Target("a.txt", misbehave), [*ACTS]):
    print(outcome.kind, *outcome.detail[:25].splitlines()[:1])
"""


def bomb(first, later):
    levels = (f"&b{n + 1} " + later % ", ".join([f"*b{n}"] * 9) for n in range(12))
    return f"[&b0 {first}, {', '.join(levels)}]"


def test_a_few_rounds_of_each_target():
    result = run(sys.executable, "-m", "benchmarks.fuzz", "--rounds", 40, cwd=CHECKOUT)
    assert result.returncode == 0, result.stderr
    counts = re.findall(r"^\| (\w+) \| (\d+) \| (\d+) \| 0 \|", result.stdout, re.MULTILINE)
    assert len(counts) == 40 and sum(int(read) for _, read, _ in counts) > 400
    never_refused = {name for name, _, refused in counts if not int(refused)}
    assert never_refused == {"markup", "recipe_note", "findings", "decoded_blocks", "cache_receipt"}


def test_the_harness_notices_each_way_to_fail():
    assert run(sys.executable, "-c", MISBEHAVING, cwd=CHECKOUT).stdout.splitlines() == [
        "read",
        "refused",
        "failed the error does not name a",
        "failed IndexError: list index ou",
        "failed the process ended: Aborte",
        "failed MemoryError: ",
        "failed the process ended: Profil",
    ]


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (bomb("[a]", "[%s]"), "aliases repeat too much"),
        (bomb("{a: b}", "{<<: [%s]}"), "aliases repeat too much"),
        ("&me [*me]", "aliases repeat too much"),
        ("[" * 2000 + "]" * 2000, "nested too deeply"),
        ("\n" + "- " * 2000 + "a", "nested too deeply"),
        ("2001-13-45", "cannot be read"),
        ("!!bool maybe", "cannot be read"),
        ("!!int ''", "cannot be read"),
        ("!!set [a]", "expected a mapping"),
        ("9" * 5000, "cannot be read"),
        ("0x" + "f" * 5000, "cannot be read"),
        ('"\\UFFFFFFFF"', "cannot be read"),
        ('"\\ud800"', "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_odd_yaml_in_a_recipe_or_a_card(tmp_path, value, problem):
    (tmp_path / "topk.yaml").write_text(f"name: {value}")
    with pytest.raises(TopkError, match=rf"(?s)topk\.yaml.*{problem}.*line [12]"):
        load_recipe(tmp_path / "topk.yaml")
    (tmp_path / "README.md").write_text(f"---\nlicense: {value}\n---\n")
    with pytest.raises(TopkError, match=rf"README\.md.*{problem}"):
        list_files(SourceSpec(path=str(tmp_path)))


@pytest.mark.parametrize("key", ["data_dir", "data_files"])
def test_a_nul_in_a_path_of_a_card(tmp_path, key):
    (tmp_path / "README.md").write_text(f'---\nconfigs: [{{config_name: a, {key}: "a\\0"}}]\n---\n')
    with pytest.raises(TopkError, match=r"README\.md.*NUL"):
        list_files(SourceSpec(path=str(tmp_path)))


def test_a_huge_recipe_is_refused(tmp_path):
    (tmp_path / "topk.yaml").write_text("name: " + "a" * (5 << 20))
    with pytest.raises(TopkError, match=r"topk\.yaml.*larger than 4 MB"):
        load_recipe(tmp_path / "topk.yaml")


def test_ordinary_aliases_and_escapes_are_read(tmp_path):
    sources = '[&a {path: a, column: "\\ud83d\\ude00"}, {<<: *a, path: b}]'
    (tmp_path / "topk.yaml").write_text(f"name: a\nsource: {sources}")
    assert [each.column for each in load_recipe(tmp_path / "topk.yaml").source] == ["😀"] * 2


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"source": "a\0b"}, "source.path: has a NUL"),
        ({"source": "~no-such-user/a.txt"}, "does not exist"),
        ({"total_tokens": 10**400}, "is past the limit of 1,000,000,000,000,000"),
    ],
)
def test_odd_settings(tmp_path, changes, problem):
    assert problem in failure(tmp_path / "out", **changes)


def test_an_out_that_cannot_be_made(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in failure(tmp_path / "loop")
    assert "File name too long" in failure(tmp_path / ("a" * 300))


@pytest.mark.parametrize("vocab_size", ["true", "9" * 400, "[" * 5000], ids=len)
def test_odd_numbers_in_meta_json(tmp_path, vocab_size):
    meta = write_folder(tmp_path, numbered(8)) / "meta.json"
    meta.write_text(meta.read_text().replace("60000", vocab_size))
    with pytest.raises(TopkError, match=r"meta\.json"):
        BlockFolder.open(tmp_path)


@pytest.mark.parametrize("name", ["a\0b", "\ud800", 1], ids=ascii)
def test_odd_file_names_in_meta_json(tmp_path, name):
    write_folder(tmp_path, numbered(8), splits={"train": {"blocks": 8, "files": [name]}})
    with pytest.raises(TopkError, match=r"splits\.train\.files"):
        BlockFolder.open(tmp_path)
