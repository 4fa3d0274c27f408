"""Which recipe a command uses, and what the default source brings with it."""

from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from topk_assets.cli import app, build, flags, sweep
from topk_assets.definitions.launchpad import with_overrides
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import TINYSTORIES, load_recipe, recipe_from
from topk_assets.recipe.shown import shared_settings

RECIPES = Path(__file__).parents[2] / "recipes"
RESERVED = (20_000, None), (10_000, 20_000)


class Chosen(Exception):
    """Stops a command once it has its recipe."""


def topk(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.fixture(params=["build", "sweep"])
def chosen(request, project, monkeypatch):
    validated = flags.validated

    def stop(settings, recipe):
        raise Chosen(validated(settings, recipe))

    monkeypatch.setattr(flags, "validated", stop)
    for command in (build, sweep):
        monkeypatch.setattr(command, "show_log", lambda: None)

    def chosen(*words):
        with pytest.raises(Chosen) as stopped:
            topk(request.param, *words)
        return stopped.value.args[0]

    return chosen


def rows_of(recipe):
    return recipe.source[0].rows, recipe.source[0].validation_rows


def with_source(source, **keys):
    return recipe_from({"name": "a", "source": source, **keys}, origin="It")


def test_topk_yaml_is_used_unless_a_recipe_or_a_source_is_named(chosen):
    Path("topk.yaml").write_text("{name: here, source: a.txt, vocabulary: {n_names: 3}}")
    Path("other.yaml").write_text("{name: other, source: b.txt, vocabulary: {}}")
    recipe = chosen("--limit", "5")
    assert (recipe.name, recipe.vocabulary.n_names, recipe.limit) == ("here", 3, 5)
    assert chosen("other.yaml").name == "other"
    assert chosen("--source", "c.txt").vocabulary.n_names == 50


def test_a_broken_topk_yaml_does_not_start_the_default_build(chosen):
    Path("topk.yaml").symlink_to("gone.yaml")
    with pytest.raises(TopkError, match=r"Cannot read the recipe topk\.yaml"):
        chosen()


def test_the_command_and_the_template_have_the_same_source(chosen):
    plain = chosen()
    assert rows_of(plain) == RESERVED and "Eldan" in plain.source[0].credit
    topk("init")
    for recipe in (chosen(), chosen("--source", TINYSTORIES), load_recipe("topk.yaml")):
        assert shared_settings(recipe)["source"] == shared_settings(plain)["source"]
        assert recipe.num_shards is None and "val_frac" not in recipe.model_fields_set
    [own] = chosen("topk.yaml", "--source", "mine.txt").source
    assert (own.rows, own.validation_rows, own.credit) == (None, None, None)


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


def test_version():
    assert topk("--version") == f"topk {version('topk_assets')}\n"
