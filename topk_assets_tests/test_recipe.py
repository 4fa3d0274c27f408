import os

import pytest

from topk_assets.errors import TopkError
from topk_assets.recipe import find_recipes, load_recipe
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
