import pytest
import typer
from typer.testing import CliRunner

from topk_assets.cli import build, flags, sweep
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import ADAPTERS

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


class Settings(Exception):
    """Stops a command once its flags are read."""


@pytest.fixture(params=[build.build, sweep.sweep])
def sources_of(request, monkeypatch):
    def stop(settings, recipe):
        raise Settings(settings["source"])

    monkeypatch.setattr(flags, "validated", stop)
    monkeypatch.setattr(sweep, "show_log", lambda: None)
    (app := typer.Typer()).command()(request.param)

    def sources_of(*arguments):
        with pytest.raises(Settings) as stopped:
            CliRunner().invoke(app, arguments, catch_exceptions=False)
        return stopped.value.args[0]

    return sources_of


def spec(settings):
    return SourceSpec.from_settings(settings, origin="It")


@pytest.mark.parametrize("key", SourceSpec.model_fields)
def test_every_key_has_a_way_in(sources_of, tmp_path, key):
    typed, value = VALUES.get(key, ("7", 7))
    owner = next((name for name in ADAPTERS if key in ADAPTERS[name].options), None)
    base = {"path": "tales", "adapter": owner}
    options = [f"--source-option=adapter={owner}"] if owner else []
    [given] = sources_of("--source", "tales", *options, "--source-option", f"{key}={typed}")
    assert spec(given) == spec(base | {key: value}) != spec(base)


def test_options_reach_every_source_and_keep_its_other_keys(sources_of, tmp_path):
    (recipe := tmp_path / "r.yaml").write_text("source: [wikipedia, {path: a, split: b}]")
    assert sources_of(str(recipe), "--source-option", "seed=null") == [
        {"adapter": "wikipedia", "seed": None},
        {"path": "a", "split": "b", "seed": None},
    ]


def test_column_can_be_repeated(sources_of):
    assert sources_of("--column", "a")[0]["column"] == "a"
    assert sources_of("--column", "a", "--column", "b")[0]["column"] == ["a", "b"]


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
def test_mistakes_are_named(sources_of, arguments, message):
    with pytest.raises(TopkError, match=message):
        spec(sources_of(*arguments.split())[0])
