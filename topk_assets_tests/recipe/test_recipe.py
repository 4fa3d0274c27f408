import os
from pathlib import Path
from typing import get_args

import pytest

from topk_assets.definitions.launchpad import with_overrides
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import TINYSTORIES, Recipe, find_recipes, load_recipe, recipe_from
from topk_assets.recipe.sections import BlocksSpec
from topk_assets.recipe.shown import shared_settings
from topk_assets.tokens.packers import PACKERS
from topk_assets_tests.helpers import failure, write_recipe

RECIPES = Path(__file__).parents[2] / "recipes"
RESERVED = (20_000, None), (10_000, 20_000)
START = "name: a\nsource: b.jsonl\n"


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (
            START + "vocabulary: {max_unks: 3}",
            "vocabulary.max_unks: unknown key. Did you mean `max_unk`?",
        ),
        (START + "vocabulary: {}\nk: 3", "Did you mean `vocabulary.k`?"),
        (START + "vocabulary: {rules: orignal}", "Did you mean `original`?"),
        (START + "vocabulary: {rules: CAREFULL}", "Did you mean `careful`?"),
        (START + "K: 3", "Did you mean `vocabulary.k`?"),
        (START + "blocks: {seq_len: 100000000}", "100000000 is past the limit of 1,048,576"),
        (START + "study: {k: 9}\nvocabulary: {max_unk: 10001}", "`vocabulary.max_unk` is 10,000"),
        (START + "vocabulary: {k: 0}", "vocabulary.k: Input should be greater than 0, got 0"),
        (START + "vocabulary: {k: yes}", "vocabulary.k"),
        (START + "vocabulary: 300", "vocabulary: expected `key: value` pairs"),
        (START + "vocabulary: {}\nblocks: {seq_len: []}", "blocks.seq_len"),
        (START + "blocks: {packing: hole}", "blocks.packing: 'hole' is not a choice. Did you"),
        (START + "name: again", "`name` is given twice"),
        ("name: ../up\nsource: b\nvocabulary: {}", "name: '../up' is not made of letters"),
        ("name: a\nvocabulary: {}", "source: this key is required"),
        ("name: a\nsource: {path: 'http://a:s3cret@b/c', format: ids}", "Download http://b/c."),
        ("name: [", "not valid YAML"),
        ("", "must hold `key: value` lines"),
    ],
)
def test_a_bad_recipe_names_the_file_the_key_and_the_fix(tmp_path, content, told):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(TopkError) as error:
        load_recipe(tmp_path / "bad.yaml")
    assert "bad.yaml" in str(error.value) and told in str(error.value)


@pytest.mark.parametrize(("key", "file"), [("lexicon", "gone.txt"), ("substitute", "gone.csv")])
def test_a_missing_word_list_or_table_gets_advice(tmp_path, key, file):
    message = failure(tmp_path, vocabulary={key: file})
    assert file in message and "Correct its path in the recipe" in message
    assert f"A relative path starts from {Path.cwd()}" in message


def test_a_choice_may_be_in_any_letter_case():
    def recipe(case):
        settings = {
            "name": "a",
            "source": {"adapter": case("wikipedia"), "format": case("csv")},
            "clean": {"language": case("en")},
            "vocabulary": {"rules": case("careful"), "keep": case("passages")},
            "tokenizer": {"kind": case("bpe")},
            "blocks": {"packing": case("stream")},
            "exports": [case("llmc")],
            "model": {"size": case("small")},
            "sweep": {"substitute": case("none")},
            "perturbations": {"languages": case("hop_control"), "write_ids": case("10M")},
        }
        return Recipe.from_settings(settings, origin="It")

    assert recipe(str.swapcase) == recipe(str.title) == recipe(str)
    short = Recipe.from_settings({"name": "a", "source": "b", "tokenizer": "Word"}, origin="It")
    assert short.tokenizer.kind == "word"


def test_every_whole_number_has_a_limit():
    def limits(schema):
        if isinstance(schema, dict):
            if schema.get("type") == "integer":
                yield min(schema.get("maximum", 1e99), schema.get("le", 1e99))
            schema = [value for key, value in schema.items() if key != "Filter"]  # any value
        for each in schema if isinstance(schema, list) else ():
            yield from limits(each)

    assert max(limits(Recipe.model_json_schema())) == 2**63 - 1


def test_where_recipes_are_looked_for(project, monkeypatch):
    assert [recipe.is_sample for recipe in find_recipes()] == [True]
    write_recipe("topk.yaml", "out", name="here")
    assert [recipe.name for recipe in find_recipes()] == ["here"]
    named = [write_recipe(f"{name}.yaml", name, name=name) for name in "ab"]
    monkeypatch.setenv("TOPK_RECIPE", os.pathsep.join(named))
    assert [recipe.name for recipe in find_recipes()] == ["a", "b"]
    monkeypatch.setenv("TOPK_RECIPE", "missing.yaml")
    with pytest.raises(TopkError, match=r"missing\.yaml"):
        find_recipes()


def test_every_packer_is_a_choice():
    assert set(get_args(BlocksSpec.model_fields["packing"].annotation)) == set(PACKERS)


def rows_of(recipe):
    return recipe.source[0].rows, recipe.source[0].validation_rows


def with_source(source, **keys):
    return recipe_from({"name": "a", "source": source, **keys}, origin="It")


def test_no_shipped_recipe_trains_on_the_reserved_rows():
    sources = [load_recipe(file).source[0] for file in RECIPES.rglob("*.yaml")]
    ours = [source for source in sources if source.path == TINYSTORIES]
    assert {source.windows[0].start for source in ours} == {20_000}
    assert all(source.credit for source in ours)


@pytest.mark.parametrize(
    ("source", "keys", "rows"),
    [
        (f"hf://datasets/{TINYSTORIES}@main", {}, RESERVED),
        ({"repo": TINYSTORIES.title()}, {}, RESERVED),
        (TINYSTORIES, {"val_frac": 0.02}, ((20_000, None), None)),
        ([TINYSTORIES, "b.txt"], {}, ((20_000, None), None)),
        ({"path": TINYSTORIES, "validation_rows": [0, 5]}, {}, ((20_000, None), (0, 5))),
        ({"path": TINYSTORIES, "rows": [0, None]}, {}, ((0, None), None)),
        ({"path": TINYSTORIES, "per_shard_cap_tokens": 9}, {}, (None, None)),
        (f"{TINYSTORIES}-v2", {}, (None, None)),
    ],
)
def test_a_recipes_own_keys_come_first_and_its_card_repeats_them(source, keys, rows):
    recipe = with_source(source, **keys)
    assert rows_of(recipe) == rows
    assert rows_of(recipe_from(shared_settings(recipe), origin="Its card")) == rows


def test_the_reserved_rows_do_not_follow_a_runs_config_to_another_source():
    recipe = with_source(TINYSTORIES)
    assert rows_of(with_overrides(recipe, {"limit": 5})) == RESERVED
    other = with_overrides(recipe, {"recipe": {"source": {"path": "mine.txt"}}})
    assert rows_of(other) == (None, None) and not other.source[0].credit
