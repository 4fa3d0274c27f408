"""The manual's tables agree with the code, its links lead somewhere, and its tutorial runs."""

import re
import subprocess
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import typer
import yaml

from topk_assets import cli
from topk_assets.engine.store import verify
from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.recipe.adapters import ADAPTERS, OPTIONS
from topk_assets.recipe.parsing import kinds_in, sections_in
from topk_assets_tests.helpers import read_json

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]
COMMANDS = typer.main.get_command(cli.app).commands


def rows_of(text):
    lines = (line for line in text.splitlines() if line.startswith("| `"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def quoted(text):
    return re.findall("`([^`]+)`", text)


def sections(model=Recipe, path=""):
    """Each table's title, with its keys."""
    keys = {}
    for name, field in model.model_fields.items():
        inner = next(iter(sections_in(field.annotation)), None)
        if inner is None or inner is SourceSpec:
            keys[name] = field
        if inner and name != "decontaminate":
            yield from sections(inner, f"{path}.{name}".lstrip("."))
    yield path or "Top level", {name: keys[name] for name in keys.keys() - OPTIONS}


SECTIONS = dict(sections())
TABLES = {
    part.partition("\n")[0]: rows_of(part)
    for part in (DOCS / "reference/recipe.md").read_text().split("\n## ")[1:]
}
FLAGGED = {
    title: {
        f"--{key.replace('_', '-')}" for row in rows for key in re.findall(r"`(\w+)` ⚑", row[0])
    }
    for title, rows in TABLES.items()
}


def flags_of(command):
    params = COMMANDS[command].get_params(typer.Context(COMMANDS[command]))
    return {flag for each in params for flag in each.opts if flag[0] == "-"} - {"--help"}


@pytest.mark.parametrize("title", sorted({*SECTIONS, *TABLES}))
def test_each_key_is_listed_with_its_default_and_choices(title):
    listed = {key: row for row in TABLES[title] for key in quoted(row[0])}
    assert listed.keys() == SECTIONS[title].keys()
    for key, (_, default, meaning) in listed.items():
        field = SECTIONS[title][key]
        if field.is_required():
            assert default == "required"
        elif field.default in (None, (), ""):
            assert not default, key
        else:
            value = list(field.default) if isinstance(field.default, tuple) else field.default
            assert yaml.safe_load(default.strip("`")) == value, key
        for kind in kinds_in(field.annotation):
            if get_origin(kind) is Literal and key != "languages":  # they have their own page
                assert {*get_args(kind)} <= {*quoted(default + meaning)}, key


def test_each_adapter_is_listed_with_its_options():
    rows = rows_of((DOCS / "how-to/mix-corpora.md").read_text())
    listed = {
        quoted(name)[0]: {key: yaml.safe_load(value) for key, value in options}
        for name, _, cell in rows
        for options in [[each.partition(": ")[::2] for each in quoted(cell)]]
    }
    assert listed == {name: adapter.options for name, adapter in ADAPTERS.items()}


def test_each_flag_is_listed():
    for title, flags in FLAGGED.items():
        assert flags <= flags_of("sweep" if title == "sweep" else "build")
    of_keys = set().union(*FLAGGED.values())
    rows = rows_of((DOCS / "reference/commands-and-python.md").read_text())
    listed = {row[0][6:-1]: {*quoted(row[2])} for row in rows if row[0].startswith("`topk ")}
    negated = {f"--no-{flag[2:]}" for flag in of_keys}
    assert listed == {name: flags_of(name) - of_keys - negated for name in COMMANDS}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles}


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(([^)#]+\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / file for file in linked} == {*PAGES} - {ROOT / "README.md"}


@pytest.mark.slow
def test_the_tutorial(project, monkeypatch):
    """All but its first commands, which make the environment that this test runs in."""
    pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests are using the cores
    text = (DOCS / "tutorial.md").read_text()
    setting_up, *commands = re.findall("```sh\n(.*?)```", text, re.DOTALL)
    assert setting_up.startswith("make build")
    command = ["bash", "-euo", "pipefail", "-c", "".join(commands)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr

    for said, shown in (
        ("only 12 of the 170", r"100 +8 +12 "),
        ("there are 142", r"200 +8 +142 "),
        ("there are 144", r"300 +8 +144 "),
        ("has 78 blocks", r"k200 .* 78 .*\n.*k300 .* 78 .*\n.*control .* 78 "),
        ("no difference can be told", r"Loss: no difference can be told(?!.* is better)"),
        (
            "is ahead of them all",
            r"On loss, a bigram model is ahead of .*k200, .*k300 and .*control",
        ),
    ):
        assert said in text and re.search(shown, done.stdout), said
    assert len([*project.glob("out/first-study/models/*/model.safetensors")]) == 9
    assert read_json(project / "out/first-study/scores.json")
    assert verify(project / "out/first-study")[1] == []
    assert all((project / "out/first-study" / f).exists() for f in ("curves.svg", "report.html"))
