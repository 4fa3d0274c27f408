"""A small file of ours that was edited or damaged gets an error with its name and the place."""

import json

import pytest
from typer.testing import CliRunner

from topk_assets import Tokenizer
from topk_assets.cli import app
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import arms_of
from topk_assets.loader import StreamLoader
from topk_assets.models.folder import Record
from topk_assets.models.pair_files import read_pairs
from topk_assets.publish.cards import rewriting_of
from topk_assets.publish.export import open_origin
from topk_assets_tests.helpers import read_json
from topk_assets_tests.test_format2 import stored  # noqa: F401

pytestmark = pytest.mark.usefixtures("stored")
ROW = {"reason": "symbol", "id": 1, "text": "A @.", "symbols": "@"}


def show(*options):
    return CliRunner().invoke(app, ["show", "single", *options], catch_exceptions=False).stdout


def change(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (json.dumps(ROW)[:20], "Expecting"),
        (json.dumps(ROW | {"symbols": None}), "symbols"),
        (json.dumps(ROW | {"text": "\ud800"}), "text"),
        ("[" * 5000, "recursion"),
    ],
    ids=range(4),
)
def test_a_dropped_story(project, line, problem):
    (project / "single/dropped/00000.jsonl").write_text(f"{json.dumps(ROW)}\n\n{line}")
    with pytest.raises(TopkError, match=rf"00000\.jsonl: .*line 3, .*{problem}.*\nBuild"):
        show("--dropped")


def test_stats(project):
    change(project / "single/stats.json", dropped={"symbol": None}, sources=3)
    with pytest.raises(TopkError, match=r"stats\.json: it is damaged \(dropped\.symbol"):
        show("--dropped")
    (project / "single/.topk").rename(project / "elsewhere")  # as in a download
    with pytest.raises(TopkError, match=r"stats\.json: it is damaged \(sources"):
        open_origin(project / "single")


def test_a_file_name_that_is_not_utf8_is_shown(project):
    table = project / "single/source_files.json"
    table.write_text(table.read_text().replace("stories", "caf\\udce9"))
    assert "caf\ufffd.jsonl" in show()


@pytest.mark.parametrize(
    "arms", [[], None, [{"name": "../single"}], [{"k": 1}], [{"name": "k" * 300}]], ids=range(5)
)
def test_the_arms_of_a_study(project, arms):
    assert arms_of(project / "study") == ["k120", "control"]
    change(project / "study/study.json", arms=arms)
    with pytest.raises(TopkError, match=r"study\.json: it is damaged \(arms"):
        arms_of(project / "study")


@pytest.mark.parametrize("edit", ["rules: [", "rules: 2001-13-45", "rules: neither"])
def test_the_recipe_in_a_card(project, edit):
    card = project / "single/README.md"
    card.write_text(card.read_text().replace("rules: careful", edit))
    with pytest.raises(TopkError, match=r"(?s)README\.md: it is damaged.*Undo"):
        rewriting_of(card.parent)


@pytest.mark.parametrize("options", [{"substitute": ["own.csv"]}, {"odd": 1}, {"rules": 1}])
def test_a_models_options(project, options):
    [path] = project.glob("study/models/k120-*/training.json")
    change(path, rewriting=read_json(path)["rewriting"] | options)
    with pytest.raises(TopkError, match=r"training\.json is not from `topk train`"):
        Record.read(path.parent)


def test_half_a_surrogate_pair_in_a_minimal_pair(project):
    (path := project / "a.jsonl").write_text('{"sentence_good": "\\ud800", "sentence_bad": "a"}')
    with pytest.raises(TopkError, match=r"a\.jsonl, line 1: its sentence_good has half"):
        read_pairs(path)


@pytest.mark.parametrize("key", ["eos_token", "pad_token"])
def test_half_a_surrogate_pair_in_a_tokenizers_config(project, key):
    change(project / "single/tokenizer/tokenizer_config.json", **{key: "\ud800"})
    with pytest.raises(TopkError, match=r"tokenizer_config\.json is not a valid config"):
        Tokenizer(project / "single/tokenizer")


def test_a_step_that_no_stream_can_reach():
    loader = StreamLoader("stories.jsonl", "bytes")
    with pytest.raises(TopkError, match="past the end of an epoch"):
        loader.load_state_dict(loader.state_dict() | {"step": 2**64})
