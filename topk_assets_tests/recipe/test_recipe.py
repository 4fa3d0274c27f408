import os

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import Recipe, find_recipes, load_recipe
from topk_assets_tests.helpers import write_recipe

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
