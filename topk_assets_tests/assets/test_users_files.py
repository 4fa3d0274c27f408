"""A local build destroys nothing that it cannot make again."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from topk_assets import Lexicon, cli
from topk_assets.assets import run as finish
from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader
from topk_assets_tests.helpers import SAMPLE, STORIES, build, digests, failure, kept, write_jsonl

FLAGS = "--seq-len", "64", "--num-shards", "1", "--workers", "1", "--max-unk-share", "1"


@pytest.fixture
def topk(project, monkeypatch, capsys):
    """The command, in this process. Gives its output and its error, if any."""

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
    stored = Path(__file__).parents[1] / "format1"
    for name in ("same", "other"):
        shutil.copytree(stored / "stored", project / "out" / name)
    shutil.copy(stored / "stories.jsonl", project)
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
