"""Whatever is wrong with a recipe, it is read or refused by name."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec, load_recipe
from topk_assets.sources.listing import list_files
from topk_assets_tests.helpers import failure
from topk_assets_tests.mutations import damaged, distorted, read_or_refused

RARER_KEYS = """
name: a
source:
  {path: a.csv, name: a, column: text, encoding: utf-8, delimiter: ";", header_line: 1, seed: 1,
   license: mit, filters: [{column: score, min: 1}, {column: kind, one_of: [a, 2]}]}
clean: {language: en, min_chars: 2, markup: true, near_duplicates: 0.8, decontaminate: [b.txt]}
vocabulary: {substitute: [broader, a.csv], symbols: "&", keep: passages, min_words: 9}
tokenizer: {kind: bpe, vocab_size: 900}
blocks: {packing: whole}
model: {size: tiny, tokens: 9, seeds: [0, 1]}
scores: {pairs: [zorro]}
hub: {user: a, public: false}
schedule: 0 3 * * *
"""
SHIPPED = [
    path.read_text() for path in sorted((Path(__file__).parents[2] / "recipes").glob("*.yaml"))
]
recipes = st.just(RARER_KEYS) | st.sampled_from(SHIPPED)
odd_values = recipes.map(yaml.safe_load).flatmap(distorted).map(yaml.safe_dump).map(str.encode)


@given(content=odd_values | recipes.map(str.encode).flatmap(damaged))
def test_a_damaged_recipe(tmp_path, content):
    (tmp_path / "topk.yaml").write_bytes(content)
    with read_or_refused("topk.yaml"):
        assert load_recipe(tmp_path / "topk.yaml").folder.is_absolute()


def bomb(first, later):
    levels = (f"&b{n + 1} " + later % ", ".join([f"*b{n}"] * 9) for n in range(12))
    return f"[&b0 {first}, {', '.join(levels)}]"


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (bomb("[a]", "[%s]"), "aliases repeat too much"),
        (bomb("{a: b}", "{<<: [%s]}"), "aliases repeat too much"),
        ("&me [*me]", "aliases repeat too much"),
        ("[" * 600 + "]" * 600, "nested too deeply"),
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
