"""A build destroys nothing that it cannot make again, in a folder, a mirror or a Hub repo."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from topk_assets import Lexicon, cli
from topk_assets.assets import run as finish
from topk_assets.assets.recipe_inputs import made_from
from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader
from topk_assets.recipe import load_recipe
from topk_assets.recipe.made_from import MadeFrom
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    build,
    digests,
    failure,
    kept,
    opened,
    recipe_for,
    write_jsonl,
)
from topk_assets_tests.publish.conftest import token  # noqa: F401
from topk_assets_tests.publish.test_hub import publish, refusal
from topk_assets_tests.publish.test_hub_ownership import heads
from topk_assets_tests.test_format2 import publish_again, stored  # noqa: F401

FLAGS = "--seq-len", "64", "--num-shards", "1", "--workers", "1", "--max-unk-share", "1"


@pytest.fixture
def topk(project, monkeypatch, capsys):
    """The command, in this process and without Dagster. Gives its output and its error, if any."""
    monkeypatch.delenv("DAGSTER_HOME")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["topk", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return capsys.readouterr().out + str(end.value.code or "")

    return run


def test_a_default_folder_of_other_data_is_moved_and_not_replaced(project, topk):
    usual = project / "out/tinystories-top300"
    source = write_jsonl(project / "s.jsonl", STORIES[:100])
    topk("build", "--source", source, *FLAGS)
    write_jsonl(project / "s.jsonl", STORIES)
    assert "n_names from 50 to 9" in topk("build", "--source", source, "--n-names", 9, *FLAGS)
    assert [*usual.parent.iterdir()] == [usual]

    first = digests(usual)
    (project / "words.txt").write_text("the a and was")
    assert "does not exist" in topk("build", "--source", "./absent.txt", *FLAGS)
    assert "is inside" in topk(
        "build", "--source", SAMPLE, "--lexicon", usual / "lexicon.json", *FLAGS
    )
    output = topk("build", "--source", source, "--lexicon", "words.txt", *FLAGS)
    assert f"{usual}-earlier1" in output and digests(Path(f"{usual}-earlier1")) == first
    assert len(Lexicon.read(usual / "lexicon.json").lemmas) == 4

    (project / "other").mkdir()
    other = write_jsonl(project / "other/s.jsonl", STORIES[50:])
    assert "earlier2" in topk("build", "--source", other, "--lexicon", "words.txt", *FLAGS)


@pytest.mark.parametrize("away", ["s.jsonl", "words.txt"])
def test_a_file_that_is_away_when_a_build_ends_is_not_taken_for_other_data(
    project, topk, monkeypatch, away
):
    source = write_jsonl(project / "s.jsonl", STORIES[:100])
    (project / "words.txt").write_text("the a and was")
    arguments = "build", "--source", source, "--lexicon", "words.txt", *FLAGS
    with monkeypatch.context() as patch:
        patch.setattr(finish, "_refuse_strays", lambda _: (project / away).rename("aside"))
        topk(*arguments)
    Path("aside").rename(project / away)
    assert "already up to date" in topk(*arguments)
    assert len([*(project / "out").iterdir()]) == 1


def test_a_default_folder_of_release_1_is_known_by_its_card(project, topk):
    format1 = Path(__file__).parents[1] / "format1"
    for name in ("same", "other"):
        shutil.copytree(format1 / "stored", project / "out" / name)
    shutil.copy(format1 / "stories.jsonl", project)
    assert "earlier" not in topk("build", "--name", "same", "--source", "stories.jsonl", *FLAGS)
    assert "other-earlier1" in topk("build", "--name", "other", "--source", SAMPLE, *FLAGS)
    assert verify(project / "out/other-earlier1") == (30, [])


def test_what_the_recipe_no_longer_lists_stays_while_it_is_current(tmp_path, caplog):
    extras = {"exports": ["nanogpt"], "perturbations": {"languages": "reverse_full"}}
    before = digests(out := build(tmp_path / "out", **extras))
    assert digests(build(out)).keys() == before.keys() and verify(out)[1] == []
    build(out, vocabulary={"max_unk": 4})
    assert digests(out) == digests(build(tmp_path / "fresh", vocabulary={"max_unk": 4}))
    assert "Removing export_nanogpt" in caplog.text


def test_edited_text_files_are_set_aside(tmp_path, caplog):
    out = build(tmp_path / "out")
    for number, (file, changes) in enumerate(
        [
            ("README.md", {}),
            ("README.md", {"val_frac": 0.2}),
            ("lexicon.json", {"vocabulary": None}),
        ]
    ):
        (out / file).write_text(notes := f"{(out / file).read_text()}\nNote {number}")
        assert verify(build(out, **changes))[1] == []
        [place] = (path for path in out.glob("set-aside/*/*") if path.read_text() == notes)
        assert str(place) in caplog.text


def test_blocks_behind_a_link_to_another_disk_are_rebuilt_there(tmp_path):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a tmpfs at /dev/shm")
    out = build(tmp_path / "out")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        (out / "blocks128").symlink_to(shutil.move(out / "blocks128", other))
        build(out, vocabulary={"k": 250}, blocks={"num_shards": 3})
        assert verify(out)[1] == [] and (out / "blocks128").is_symlink()
        assert len([*Path(other).glob("*/train-*")]) == 3 and len(BlockLoader(out, batch_size=2))
    before = kept(out)
    assert "a link to" in failure(out) and kept(out) == before


def test_a_url_is_no_output_folder(project, topk):
    build(project / "out")
    assert "is a URL" in topk("build", "--source", SAMPLE, "--out", "s3://bucket/run")
    assert "is a URL" in topk("export", "out", "--format", "nanogpt", "--out", "s3://bucket/run")
    assert not (project / "s3:").exists()


def test_a_tilde_is_the_home_folder_everywhere(project, topk, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    (project / "words.txt").write_text("the a and was")
    build("~/first", vocabulary={"lexicon": "~/words.txt", "max_unk": None})
    build("~/second", vocabulary={"lexicon": "~/first/lexicon.json", "max_unk": None})
    assert "files match" in topk("verify", "~/second")


pytestmark = pytest.mark.usefixtures("token")


def write(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_jsonl(path, texts)


def test_each_place_is_spared_until_replace_is_set(project, hub):
    first = write(project / "a/train.jsonl", STORIES[:80])
    other = write(project / "b/train.jsonl", STORIES[80:])
    out, mirror, new = project / "out", project / "m", project / "new"
    publish(out, source=first, mirror="m")
    before = digests(out), digests(mirror), heads(hub)
    for key, message in {
        "out": failure(out, source=other),
        "mirror": failure(new, source=other, mirror="m"),
        "name": refusal(new, source=other),
    }.items():
        assert "another source that is also called ./train.jsonl" in message
        assert f"(--{key})" in message and "--replace" in message and "`replace: true`" in message
    assert (digests(out), digests(mirror), heads(hub)) == before and not new.exists()

    publish(out, source=other, mirror="m", replace=True)
    assert kept(mirror) == kept(out) == kept(build(new, source=other))
    assert not before[2].items() & heads(hub).items()
    publish(out, source=other, mirror="m")
    assert "another dataset" in refusal(project / "third", source=first)
    published = [content for repo in hub.repos.values() for content in repo.files.values()]
    published += [path.read_bytes() for path in mirror.rglob("*") if path.is_file()]
    assert not any(project.name.encode() in content for content in published)


def test_the_flag_replaces_a_named_folder(project, topk):
    for name, texts in {"a": STORIES[:80], "b": STORIES[80:]}.items():
        write(project / f"{name}.jsonl", texts)
    topk("build", "--source", "a.jsonl", "--out", "o", *FLAGS)
    again = "build", "--source", "b.jsonl", "--out", "o", *FLAGS
    assert "built from a.jsonl, and this build is from b.jsonl" in topk(*again)
    assert "is built" in topk(*again, "--replace")


def test_a_source_stays_the_same_as_it_is_edited_moved_and_cloned(project, hub, monkeypatch):
    settings = {
        "source": "tales/s.jsonl",
        "mirror": str(project / "m"),
        "vocabulary": {"max_unk": None},
    }
    for place, texts in [("one", STORIES[:60]), ("one", STORIES[60:120]), ("two", STORIES[65:])]:
        if place == "two":
            (project / "one").rename(project / "two")
        write(project / place / "tales/s.jsonl", texts)
        monkeypatch.chdir(project / place)
        publish(Path("out"), **settings)
        assert hub.repo("ada/tiny").files["stats.json"] == (project / "m/stats.json").read_bytes()
        assert texts[-1] in kept(project / "m", column="original")

    shutil.copytree("tales", project / "clone/tales")
    monkeypatch.chdir(project / "clone")
    publish(Path("out"), **settings)
    write(project / "stranger/tales/s.jsonl", STORIES[:60])
    monkeypatch.chdir(project / "stranger")
    assert "another dataset" in refusal(Path("out"), **settings)


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("ada/tales", "hf://datasets/ada/tales@v2", True),
        ("ada/tales", {"path": "ada/tales", "revision": "v2", "rows": [0, 9]}, True),
        ("ada/tales", {"path": "ada/tales", "column": "text"}, True),
        ("ada/tales", ["ada/tales", "ada/more"], True),
        ("https://example.org/a.csv?key=1", "https://example.org/a.csv?key=2", True),
        (["ada/tales", "ada/more"], "ada/tales", False),
        ("ada/tales", "bob/tales", False),
        ("hf://datasets/ada/tales/a.csv", "hf://datasets/ada/tales/b.csv", False),
        ("ada/tales", {"path": "ada/tales", "config": "de"}, False),
        ({"path": "a/b", "column": "en"}, {"path": "a/b", "column": "de"}, False),
    ],
)
def test_sources_elsewhere_are_known_by_their_names(before, after, is_same):
    old, new = (made_from(recipe_for("out", source=each)) for each in (before, after))
    assert (new.difference(old) is None) == is_same


def test_a_whole_path_in_a_card_of_release_1_tells_a_move_from_another_file(tmp_path):
    old, new = (write(tmp_path / place / "s.jsonl", STORIES[:9]) for place in "ab")
    card = MadeFrom.shown_in({"source": {"path": old}})
    same, other = (made_from(recipe_for("out", source=each)) for each in (old, new))
    assert not same.difference(card) and other.difference(card)
    Path(old).unlink()
    assert not other.difference(card)


def test_a_word_list_may_be_edited_or_renamed_but_not_exchanged(project):
    def settings(name):
        return {"vocabulary": {"lexicon": name, "max_unk": None}}

    for name, words in [("a.txt", "the a"), ("a.txt", "the a and"), ("b.txt", "the a and")]:
        (project / name).write_text(words)
        build(project / "out", **settings(name))
    (project / "c.txt").write_text("was is")
    assert "the word list b.txt" in failure(project / "out", **settings("c.txt"))
    assert "the word list b.txt" in failure(project / "out")


@pytest.mark.parametrize("place", ["out", "mirror", "name"])
def test_what_release_2_left_is_spared_by_another_source(stored, hub, place):  # noqa: F811
    publish_again(stored, hub)
    changes = {"name": "single", "source": "more.jsonl"}
    changes |= {"mirror": "mirror"} if place == "mirror" else {}
    out = stored / ("single" if place == "out" else "new")
    message = (refusal if place == "name" else failure)(out, **changes)
    assert "built from stories.jsonl" in message and f"(--{place})" in message


def test_replacing_keeps_models_and_scores(stored):  # noqa: F811
    before = {
        name: (stored / "study" / name).read_bytes() for name in ("scores.json", "models.json")
    }
    models = digests(stored / "study/models")
    shutil.copy("stories.jsonl", "renamed.jsonl")
    recipe = stored / "study.yaml"
    text = recipe.read_text().replace("stories.jsonl", "renamed.jsonl").replace("0.2", "0.25")
    recipe.write_text(text)
    with pytest.raises(TopkError, match="another dataset"):
        build_recipe(load_recipe(recipe))
    recipe.write_text(f"{text}\nreplace: true\n")
    build_recipe(load_recipe(recipe))
    [folder] = stored.glob("study/earlier-scores/*")
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert digests(stored / "study/models") == models


def test_a_damaged_note_leaves_the_card_to_tell(tmp_path):
    out, other = build(tmp_path / "out"), write(tmp_path / "b.jsonl", STORIES)
    (out / ".topk/recipe.json").write_text("{")
    assert "another dataset: it was built" in failure(out, source=other)
    with opened(out):
        (out / "README.md").unlink()
    assert "recipe.json is damaged" in failure(out)
