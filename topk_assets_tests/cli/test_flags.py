"""Which recipe a command uses, and what the flags make of it."""

from pathlib import Path

import pytest

from topk_assets.cli import build
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import TINYSTORIES, SourceSpec, load_recipe
from topk_assets.recipe.adapters import ADAPTERS
from topk_assets.recipe.shown import shared_settings

RESERVED = (20_000, None), (10_000, 20_000)


class Chosen(Exception):
    """Stops a command once it has its recipe."""


@pytest.fixture
def recipe_of(topk, monkeypatch):
    def stop(settings, file, validated=build._validated):
        raise Chosen(validated(settings, file))

    def recipe_of(*words):
        with pytest.raises(Chosen) as stopped:
            topk(*words)
        return stopped.value.args[0]

    monkeypatch.setattr(build, "_validated", stop)
    return recipe_of


@pytest.fixture(params=["build", "sweep"])
def chosen(request, recipe_of):
    return lambda *words: recipe_of(request.param, *words)


def rows_of(recipe):
    return recipe.source[0].rows, recipe.source[0].validation_rows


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


def test_the_command_and_the_template_have_the_same_source(chosen, topk):
    plain = chosen()
    assert rows_of(plain) == RESERVED and "Eldan" in plain.source[0].credit
    topk("init")
    for recipe in (chosen(), chosen("--source", TINYSTORIES), load_recipe("topk.yaml")):
        assert shared_settings(recipe)["source"] == shared_settings(plain)["source"]
        assert recipe.num_shards is None and "val_frac" not in recipe.model_fields_set
    [own] = chosen("topk.yaml", "--source", "mine.txt").source
    assert (own.rows, own.validation_rows, own.credit) == (None, None, None)


# As typed, and as a recipe would have it. Every other key takes a number.
VALUES = {
    **dict.fromkeys(("path", "name", "revision", "license", "config", "prefix"), ("2024", "2024")),
    **dict.fromkeys(("split", "validation_split", "title_column"), ("no", "no")),
    **dict.fromkeys(("credit", "citation"), ("@book{a, title={Ada: #1}}",) * 2),
    **dict.fromkeys(("rows", "validation_rows"), ("[5, null]", [5, None])),
    **dict.fromkeys(("quoted", "skip_bad_rows", "code"), ("true", True)),
    "adapter": ("wikipedia", "wikipedia"),
    "column": ("story", "story"),
    "format": ("csv", "csv"),
    "separator": ("lines", "lines"),
    "encoding": ("1250", "1250"),
    "delimiter": ("|", "|"),
    "filters": ("[{column: score, min: 3}]", [{"column": "score", "min": 3}]),
    "sites": ("[math, law]", ["math", "law"]),
}


@pytest.mark.parametrize("key", SourceSpec.model_fields)
def test_every_key_of_a_source_has_a_way_in(topk, monkeypatch, key):
    def stop(settings, file):
        raise Chosen(SourceSpec(**settings["source"][0]))

    monkeypatch.setattr(build, "_validated", stop)
    typed, value = VALUES.get(key, ("7", 7))
    owner = next((name for name in ADAPTERS if key in ADAPTERS[name].options), None)
    base = {"path": "tales", "adapter": owner}
    options = [f"--source-option=adapter={owner}"] if owner else []
    with pytest.raises(Chosen) as stopped:
        topk("build", "--source", "tales", *options, "--source-option", f"{key}={typed}")
    assert stopped.value.args[0] == SourceSpec(**base | {key: value}) != SourceSpec(**base)


def test_options_reach_every_source_and_keep_its_other_keys(chosen):
    Path("r.yaml").write_text("{name: a, source: [wikipedia, {path: a, split: b, seed: 1}]}")
    first, second = chosen("r.yaml", "--source-option", "seed=null").source
    assert (first.adapter, first.seed, second.split, second.seed) == ("wikipedia", None, "b", None)


def test_lists_and_switches(chosen):
    assert chosen("--column", "a").source[0].column == "a"
    assert chosen("--column", "a", "--column", "b").source[0].column == ("a", "b")
    recipe = chosen("--include", "a,b c", "--include", "d", "--no-repair", "--deduplicate")
    assert recipe.vocabulary.include == ("a", "b", "c", "d")
    assert recipe.clean.model_dump(exclude_unset=True) == {"repair": False, "deduplicate": True}


def test_a_flag_that_is_left_out_leaves_the_recipes_value(chosen):
    Path("r.yaml").write_text(
        "{name: a, source: b, clean: {deduplicate: true, decontaminate: c}, "
        "vocabulary: {include: [d], delete: false}}"
    )
    assert chosen("r.yaml") == chosen("r.yaml", "--decontaminate") == load_recipe("r.yaml")
    [avoided] = chosen("r.yaml", "--decontaminate", "--avoid", "e").clean.decontaminate
    assert avoided.path == "e"


def test_another_trained_kind_keeps_the_recipes_size(recipe_of):
    Path("r.yaml").write_text("{name: a, source: b, tokenizer: {vocab_size: 900}}")
    for flags, size in ([], 900), (["--vocab-size", 500], 500):
        tokenizer = recipe_of("build", "r.yaml", *flags, "--tokenizer", "word").tokenizer
        assert (tokenizer.kind, tokenizer.vocab_size) == ("word", size)


def test_several_ks_or_a_studys_flag_make_a_study(recipe_of):
    assert recipe_of("build", "--k", "300,200").study.k == (200, 300)
    assert recipe_of("build", "--k", 200, "--control").study.k == (200,)
    single = recipe_of("build", "--k", 200, "--no-control")
    assert (single.study, single.vocabulary.k, single.name) == (None, 200, "tinystories-top200")


@pytest.mark.parametrize("value", ["", "1,,2", "1.5", "1-8"])
def test_a_bad_list_names_its_flag(topk, value):
    with pytest.raises(TopkError, match=r"--max-unk is .* whole numbers"):
        topk("sweep", "--max-unk", value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--source-option splt=test", "splt: unknown key. Did you mean `split`?"),
        ("--source-option split", "needs KEY=VALUE"),
        ("--source-option rows=[1,", "--source-option rows is not valid YAML"),
        ("--source-option seed=many", "seed: Input should be a valid integer"),
        ("--source-option seed=1 --source-option seed=2", "`seed` twice"),
        ("--column a --source-option column=b", "`column` twice"),
    ],
)
def test_mistakes_are_named(chosen, arguments, message):
    with pytest.raises(TopkError, match=message):
        chosen(*arguments.split())
